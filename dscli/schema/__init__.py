"""Types, field paths, and how types are inferred and unified."""
