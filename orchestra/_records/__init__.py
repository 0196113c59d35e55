"""What the processes exchange and what a run stores."""
