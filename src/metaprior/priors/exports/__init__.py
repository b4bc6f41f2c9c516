"""A prior as code for another program, or as an object of another library."""
