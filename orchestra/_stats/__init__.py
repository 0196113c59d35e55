"""Histograms, intervals, series and arrivals. No I/O, and no findings."""
