"""The commands that are more than one operation on the stream so far."""
