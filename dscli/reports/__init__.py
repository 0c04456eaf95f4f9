"""What answers a question about a dataset instead of making a new one."""
