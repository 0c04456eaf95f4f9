"""What a run tells of itself: the records of each step, and those that were left out."""
