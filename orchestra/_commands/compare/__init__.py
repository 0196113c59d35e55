"""Whether side B is slower than side A."""
