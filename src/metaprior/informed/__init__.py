"""Models of a new study that take priors in."""
