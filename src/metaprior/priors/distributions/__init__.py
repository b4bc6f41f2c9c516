"""Distributions of one quantity, and integrals over them. They know no units and no sources."""
