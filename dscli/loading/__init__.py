"""Random access to a plan's records, and loading them for training."""
