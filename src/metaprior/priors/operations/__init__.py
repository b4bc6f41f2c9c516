"""What can be done with a prior."""
