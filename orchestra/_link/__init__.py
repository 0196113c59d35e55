"""Reaching a child process: starting it, its deadlines and its death."""
