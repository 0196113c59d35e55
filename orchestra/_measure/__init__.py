"""Pure statistics and judgements."""
