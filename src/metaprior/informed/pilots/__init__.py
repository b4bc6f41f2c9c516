"""Carry a pilot study into the main study, and say what that was worth."""
