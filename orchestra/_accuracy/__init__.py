"""Accuracy on the user's samples: a file for each task, and the scorer that adds them up."""
