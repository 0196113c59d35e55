"""What a graph says of its inputs' free dimensions, found by following their axes through it."""
