"""The run folder, its journal and log, and the compile cache."""
