"""One request: its buffers, and the call that is timed."""
