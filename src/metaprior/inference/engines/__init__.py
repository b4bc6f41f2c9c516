"""Given the SDs s, an engine computes p(y | s) = integral of p(y | beta, s) p(beta) d beta."""
