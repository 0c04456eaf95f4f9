"""One file per operation: a stream in, a stream out."""
