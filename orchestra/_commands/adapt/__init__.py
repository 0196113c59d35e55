"""`adapt`: from a float model to a conversion that is verified on its target."""
