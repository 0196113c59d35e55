"""The classes of `result.json`, and the table of metrics."""
