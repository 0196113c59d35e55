"""Calling a plugin's hooks on made-up sessions, to see that they keep the contract."""
