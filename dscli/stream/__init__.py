"""Batches of rows on their way: the stream, and what its stages share."""
