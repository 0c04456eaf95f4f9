"""Helpers for the tests. Nothing here uses dscli's own readers or writers."""
