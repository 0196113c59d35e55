"""Checking answers while requests are being timed."""
