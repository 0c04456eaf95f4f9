"""The nodes to which operations lower, and the stream that each of them gives."""
