"""Choosing, reading and making the inputs of a session."""
