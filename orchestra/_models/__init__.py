"""Finding a model and reading what it says of itself."""
