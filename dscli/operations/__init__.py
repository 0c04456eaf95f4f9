"""One file per operation: its arguments, its traits, and how it builds its stream."""
