"""What one file holds: the formats, and the registry that finds them."""
