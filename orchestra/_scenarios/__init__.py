"""What is done to a loaded case."""
