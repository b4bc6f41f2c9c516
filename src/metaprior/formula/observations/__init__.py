"""What the studies reported: a class for each left side. No other code asks which it has."""
