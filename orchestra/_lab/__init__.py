"""Handing cases to other machines, on Dask, and merging what comes back."""
