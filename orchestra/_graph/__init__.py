"""A model's graph: opening it, indexing it and cutting pieces out of it."""
