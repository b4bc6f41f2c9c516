"""From a specification to its posterior:

p(beta, effects, SDs | y) = p(beta, effects | SDs, y) p(SDs | y).

`engines/` gives the first factor, and `integration/` the second. NUTS samples both.
"""
