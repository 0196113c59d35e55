"""One live session: its buffers, slots and answers."""
