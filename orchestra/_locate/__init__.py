"""Finding the node at fault, by running pieces of a model on the provider and on the CPU."""
