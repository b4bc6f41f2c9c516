"""Nodes s[j] and weights w[j] with integral of f(s) p(s | y) ds = sum of w[j] f(s[j])."""
