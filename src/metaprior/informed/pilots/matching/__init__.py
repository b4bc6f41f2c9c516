"""What in the main study corresponds to what in the pilot."""
