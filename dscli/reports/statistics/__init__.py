"""Statistics of every field: gathering them, their file, and the drift between two."""
