"""The user's data, as tensors."""
