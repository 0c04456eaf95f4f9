"""Streams, types, errors and the machinery that every stage shares."""
