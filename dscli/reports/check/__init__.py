"""The work behind `check`."""
