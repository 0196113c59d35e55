"""Requests of several steps: planning them from a graph, and checking their answers."""
