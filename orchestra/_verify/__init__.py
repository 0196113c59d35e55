"""Judging a provider's answers against the reference."""
