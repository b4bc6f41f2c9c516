from .release import import_release as import_release
from .species_priors import fit as fit
from .species_priors import prior as prior
from .species_priors import priors as priors
from .species_priors import table as table
