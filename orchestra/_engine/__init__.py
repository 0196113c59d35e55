"""One run and one case, from start to end."""
