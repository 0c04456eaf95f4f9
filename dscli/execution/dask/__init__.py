"""Moves tasks and their results between the client and the workers."""
