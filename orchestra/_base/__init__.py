"""Findings, errors, units and secrets, which every part uses."""
