"""Runs nodes in several partitions, with files in shared storage between the passes."""
