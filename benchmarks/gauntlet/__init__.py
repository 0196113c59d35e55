"""Right and wrong answers of real models, for `benchmarks/verdicts.py` to put before the verdict."""
