"""TEMPORARY."""

from metaprior.common.arrays import Floats
from metaprior.formula.groups import Group
from metaprior.formula.standardised import less_group_means


def within(matrix: Floats, group: Group | None) -> Floats:
    return matrix if group is None else less_group_means(matrix, group.codes)
