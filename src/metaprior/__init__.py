"""Turn past studies into the prior for the next one."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi and load on first use: Bambi alone takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
