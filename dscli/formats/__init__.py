"""One module per file format, the registry that finds them, and metadata files."""
