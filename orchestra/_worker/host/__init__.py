"""The process that the sessions share: its providers and its heap."""
