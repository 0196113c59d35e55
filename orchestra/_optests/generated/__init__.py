"""Generated tests of single operators."""
