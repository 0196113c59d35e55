"""From figures to verdicts. No I/O."""
