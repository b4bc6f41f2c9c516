from . import edna as edna
from . import fishbase as fishbase
from . import planning as planning
from . import plots as plots
from .batch.learned_tau import learn_tau as learn_tau
from .batch.many import fit_each as fit_each
from .checks.comparison import compare as compare
from .common.errors import ConvergenceError as ConvergenceError
from .common.errors import MetapriorError as MetapriorError
from .informed.model import informed_model as informed_model
from .informed.pilots.pilot_priors import PilotPriors as PilotPriors
from .informed.pilots.pilot_priors import from_pilot as from_pilot
from .informed.pilots.worth.mortality import annual_mortality as annual_mortality
from .informed.pilots.worth.with_and_without import prior_value as prior_value
from .model import Fit as Fit
from .model import Model as Model
from .prediction.new_rows import new as new
from .prediction.predictor import Priors as Priors
from .priors.elicit import elicit as elicit
from .priors.prior import Prior as Prior
from .tables.effect_sizes import effect_sizes as effect_sizes
from .tables.read import read_studies as read_studies
from .user_registry import Registry as Registry

__version__: str
