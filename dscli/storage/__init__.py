"""Paths, URLs and pipes to bytes, and compression."""
