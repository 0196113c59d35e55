"""The cases of a matrix, and its best one."""
