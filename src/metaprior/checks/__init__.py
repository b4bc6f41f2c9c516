"""Whether a prior can be trusted: checks, sensitivity and the comparison of formulas."""
