"""A prior for any fish, from FishBase, with strength borrowed across the taxonomy.

A trait is `"lm"` or `"tm"` (length or age at maturity), `"linf"` or `"k"` (von Bertalanffy growth),
or `"m"` (natural mortality). The examples use a small release of invented fishes.
"""

import lazy_loader

# Every Registry imports the rules for a user's rows, and should not pay for the models as well.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
