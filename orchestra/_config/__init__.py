"""The config: schema, loading and writing."""
