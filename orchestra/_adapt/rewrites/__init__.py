"""Each rewrite changes a float model in place, and says what it changed, or nothing if it changed nothing."""
