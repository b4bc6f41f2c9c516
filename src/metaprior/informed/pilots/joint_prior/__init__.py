"""The prior that the main study gets from the pilot."""
