"""The layer check: each layer is redone on the reference, from the provider's own inputs to it."""
