"""The public Python face. Each command is a thin call into it."""
