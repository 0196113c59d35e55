"""The kit for plugin authors: a scaffold, and a check of the contract."""
