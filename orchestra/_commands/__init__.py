"""What each command does with its cases."""
