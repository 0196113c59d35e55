"""Estimating how a model's work is divided between providers."""
