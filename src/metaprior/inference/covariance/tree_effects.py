"""The effects of nested groups, recovered in one pass down the tree.

With a group's messages W and M from the pass up, its level's SD s and B = s^2 W / (1 + s^2 W), the
sum of the effects from the root to the group is

    b = (1 - B) b_parent + B M @ [-gamma, 1] + Normal(0, s sqrt(1 - B)).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.inference.covariance.tree import Messages, Tree
from metaprior.inference.locations import NEW, Locations

MOST_KEPT = 2**24
"""Messages of up to this many numbers are kept between predictions."""


@dataclass(frozen=True, eq=False)
class TreeEffects:
    tree: Tree
    sds: Floats

    def moments(self, locations: Locations) -> Callable[[slice], tuple[Floats, Floats]]:
        return partial(self._moments, locations)

    def _moments(self, locations: Locations, nodes: slice) -> tuple[Floats, Floats]:
        count = len(self.sds[nodes])
        shift, variance = np.zeros((count, len(self.tree.columns), 1)), np.zeros((count, 1))
        for parent, rows, pull, pooled, own in self._downward(nodes, locations):  # noqa: B007
            shift = (1 - pull[:, None]) * shift[..., parent] + pull[:, None] * pooled
            variance = (1 - pull) ** 2 * variance[:, parent] + own
        return shift[..., rows], variance[:, rows]

    def draw(
        self, nodes: Integers, gamma: Floats, locations: Locations, rng: np.random.Generator
    ) -> Floats:
        signed, draws = np.column_stack([-gamma, np.ones(len(gamma))]), []
        for part in slices(len(nodes), self.tree.columns.size + len(locations)):
            total = np.zeros((len(nodes[part]), 1))
            for parent, rows, pull, pooled, own in self._downward(nodes[part], locations):  # noqa: B007
                data = (signed[part, None] @ pooled)[:, 0]
                total = (1 - pull) * total[:, parent] + pull * data + rng.normal(0, np.sqrt(own))
            draws.append(total[:, rows])
        return np.vstack(draws)

    def _downward(
        self, nodes: slice | Integers, locations: Locations
    ) -> Iterator[tuple[Integers, Integers, Floats, Floats, Floats]]:
        """For each level's distinct paths: parent path, each row's path, B, M and own variance."""
        sds, rows = self.sds[nodes], np.zeros(len(locations), dtype=int)
        kept = self._messages
        messages = self.tree.upward(sds)[2] if kept is None else kept
        nodes = slice(None) if kept is None else nodes
        for index, (first, paths) in enumerate(locations.paths):
            codes, (total, pooled) = locations.known[index][first], messages[index]
            place = self.tree.levels[index].place[codes]
            variance = self.tree.variances(sds)[index] * (codes != NEW)
            ratio = variance * total[nodes][:, place]
            pull = ratio / (1 + ratio)
            yield rows[first], paths, pull, pooled[nodes][..., place], variance / (1 + ratio)
            rows = paths

    @cached_property
    def _messages(self) -> Messages | None:
        groups = sum(len(level.starts) for level in self.tree.levels)
        if len(self.sds) * groups * (len(self.tree.columns) + 1) > MOST_KEPT:
            return None
        parts = slices(len(self.sds), self.tree.columns.size)
        levels = zip(*(self.tree.upward(self.sds[part])[2] for part in parts), strict=True)
        return [
            (np.vstack([w for w, _ in each]), np.vstack([m for _, m in each])) for each in levels
        ]
