"""The core: processes, deadlines and scheduling."""
