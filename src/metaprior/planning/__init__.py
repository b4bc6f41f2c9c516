"""Plan the next study: its size, its power and type I error, and its probability of success."""

from metaprior.planning.arms import Arm
from metaprior.planning.design import Design
from metaprior.planning.rules import Rule
from metaprior.planning.sizes import Sizes, sample_size

__all__ = ["Arm", "Design", "Rule", "Sizes", "sample_size"]
