"""What to say to a wrong guess. Only a command line that fails imports these tables."""
