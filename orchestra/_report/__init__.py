"""Showing results: `content` makes a `Document` of one, and `formats` makes text of that."""
