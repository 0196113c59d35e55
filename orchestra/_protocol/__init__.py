"""What crosses a pipe: commands, their answers, and tensor files."""
