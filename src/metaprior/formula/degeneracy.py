"""Tables that leave a model undetermined: collinear moderators."""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.standardised import less_group_means, rank, standardised


def within(matrix: Floats, group: Group | None) -> Floats:
    """What is left of each column once every group has a mean of its own."""
    return matrix if group is None else less_group_means(matrix, group.codes)


def require_distinct(design: DesignMatrix, which: np.ndarray) -> None:
    """The coefficients in `which` have no prior of the user's, so the studies must set them."""
    names = np.array(design.columns)[which]
    matrix = standardised(design.matrix[:, which])[0]
    if rank(matrix) == len(names):
        return
    if len(names) > len(matrix):
        raise MetapriorError(
            f"{counted(len(matrix), 'study', 'studies')} cannot tell {len(names)} coefficients "
            f"apart ({listed(names.tolist())}). Drop moderators, or give them priors."
        )
    direction = np.abs(np.linalg.svd(matrix, full_matrices=False).Vh[-1])
    tangled = names[direction > 1e-6].tolist()
    cause = "is the same in every study" if len(tangled) == 1 else "are collinear"
    raise MetapriorError(
        f"{listed([repr(name) for name in tangled])} {cause}, so the effects cannot be told apart. "
        "Take one term out of the formula, or give it a prior."
    )
