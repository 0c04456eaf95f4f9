"""What is inside a dataset: the work behind `inspect`."""
