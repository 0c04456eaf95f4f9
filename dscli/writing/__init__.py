"""From a stream to files: settling, sharding, and an atomic commit."""
