"""What a folder means: which files it holds, and the metadata beside them."""
