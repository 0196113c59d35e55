"""Operator tests: planning them and comparing their outputs."""
