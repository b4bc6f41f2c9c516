"""A mixture of multivariate normals: the form in which a pilot's posterior travels.

One normal would miss the skew that a few deaths leave, and the way in which a coefficient's spread
grows with an SD that is itself uncertain.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from metaprior.common.arrays import LOG_2PI, Floats, log_sum_exp, normalised, read_only

_MOST_COMPONENTS = 8  # Each one slows every step of the main study's sampler.
_MOST_DRAWS = 16_000  # More would cost time and hardly change the mixture.
_BLOCKS, _HELD_EVERY = 16, 4  # Neighbouring draws are alike, so whole stretches are held out.
_PSEUDO_DRAWS = 2.0  # A component's covariance leans so much on the whole's, lest it collapse.
_LEAST_SHARE = 1e-12  # Of a draw in a component, so that no component is left empty.
_EM_STEPS = 30  # Enough to tell the better of two starts, which then gets twice as many.
_SPLIT_RATIO = 1.5  # The variances of a wide and a narrow half start so far from their parent's.


@dataclass(frozen=True, eq=False)
class NormalMixture:
    weights: Floats  # (K,)
    means: Floats  # (K, d)
    covariances: Floats  # (K, d, d)

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            object.__setattr__(self, name, read_only(values))

    @classmethod
    def one(cls, mean: Floats, covariance: Floats) -> "NormalMixture":
        return cls(np.ones(1), mean[None], covariance[None])

    @property
    def mean(self) -> Floats:
        return self.weights @ self.means

    @property
    def covariance(self) -> Floats:
        gaps = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + (gaps.T * self.weights) @ gaps

    def mapped(self, matrix: Floats, shift: Floats | float = 0.0) -> "NormalMixture":
        """The distribution of `matrix @ x + shift`."""
        means = self.means @ matrix.T + shift
        return NormalMixture(self.weights, means, matrix @ self.covariances @ matrix.T)

    def standardised(self, mean: Floats, factor: Floats) -> "NormalMixture":
        """The distribution of z, where `x = mean + factor @ z`."""
        inverse = np.linalg.inv(factor)
        return self.mapped(inverse, -inverse @ mean)

    def mixed(self, other: "NormalMixture", weight: float) -> "NormalMixture":
        return NormalMixture(
            np.append((1 - weight) * self.weights, weight * other.weights),
            np.vstack([self.means, other.means]),
            np.vstack([self.covariances, other.covariances]),
        )

    def widened(self, weights: Floats, covariances: Floats) -> "NormalMixture":
        """With noise added, which has each of these covariances with its weight."""
        sums = self.covariances[:, None] + covariances
        means = np.repeat(self.means, len(weights), axis=0)
        return NormalMixture(np.outer(self.weights, weights).ravel(), means, np.vstack(list(sums)))

    def whitening(self) -> tuple[Floats, Floats]:
        """Each component's inverse Cholesky factor, and its weighted log density at its mean."""
        inverses = np.linalg.inv(np.linalg.cholesky(self.covariances))
        heights = np.log(np.diagonal(inverses, axis1=1, axis2=2)).sum(axis=1)
        return inverses, np.log(self.weights) + heights - LOG_2PI * self.means.shape[1] / 2

    def log_parts(self, x: Floats) -> Floats:
        """(points, K): each component's weighted log density."""
        inverses, heights = self.whitening()
        scores = (x - self.means[:, None]) @ inverses.transpose(0, 2, 1)
        return heights - 0.5 * np.einsum("knd,knd->nk", scores, scores)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.weights), shape, p=self.weights)
        noise = rng.standard_normal((*shape, self.means.shape[1], 1))
        return self.means[chosen] + (np.linalg.cholesky(self.covariances)[chosen] @ noise)[..., 0]


def moments_of(draws: Floats) -> NormalMixture:
    return NormalMixture.one(draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)))


def fit_normal_mixture(draws: Floats) -> NormalMixture:
    """The mixture with as many components as still help to predict draws that were held out."""
    whole = moments_of(draws)
    factor = np.linalg.cholesky(whole.covariance)
    z = np.linalg.solve(factor, (draws - whole.mean).T).T[:: ceil(len(draws) / _MOST_DRAWS)]
    held = np.arange(len(z)) * _BLOCKS // len(z) % _HELD_EVERY == 0
    best = moments_of(z[~held])
    score = log_sum_exp(best.log_parts(z[held]))
    while len(best.weights) < _MOST_COMPONENTS:
        trials = [_refitted(start, z[~held]) for start in _splits(best, z[~held])]
        trial = max(trials, key=lambda each: log_sum_exp(each.log_parts(z[~held])).sum())
        trial = _refitted(trial, z[~held], 2 * _EM_STEPS)
        gains = log_sum_exp(trial.log_parts(z[held])) - score
        if gains.mean() <= gains.std() / np.sqrt(len(gains)):
            break
        best, score = trial, score + gains
    return _refitted(best, z).mapped(factor, whole.mean)


def _splits(mixture: NormalMixture, z: Floats) -> list[NormalMixture]:
    """The heaviest component cut in two: along its skew, and into a narrow and a wide half."""
    k = int(mixture.weights.argmax())
    mean, covariance = mixture.means[k], mixture.covariances[k]
    factor = np.linalg.cholesky(covariance)
    own = np.linalg.solve(factor, (z - mean).T).T
    skew = (normalised(mixture.log_parts(z))[:, k] * (own**2).sum(axis=1)) @ own
    step = 0.5 * factor @ skew / np.linalg.norm(skew)
    others = np.arange(len(mixture.weights)) != k
    weights = np.append(mixture.weights[others], [mixture.weights[k] / 2] * 2)
    return [
        NormalMixture(
            weights,
            np.vstack([mixture.means[others], mean - shift, mean + shift]),
            np.vstack([mixture.covariances[others], [covariance / ratio, covariance * ratio]]),
        )
        for shift, ratio in ((step, 1.0), (0 * step, _SPLIT_RATIO))
    ]


def _refitted(mixture: NormalMixture, z: Floats, steps: int = _EM_STEPS) -> NormalMixture:
    """Expectation-maximisation, for draws with unit covariance."""
    for _ in range(steps if len(mixture.weights) > 1 else 1):
        shares = normalised(mixture.log_parts(z)).T + _LEAST_SHARE
        counts = shares.sum(axis=1)
        means = shares @ z / counts[:, None]
        gaps = z - means[:, None]
        scatter = (gaps.transpose(0, 2, 1) * shares[:, None]) @ gaps
        scatter += _PSEUDO_DRAWS * np.eye(z.shape[1])
        covariances = scatter / (counts + _PSEUDO_DRAWS)[:, None, None]
        mixture = NormalMixture(counts / counts.sum(), means, covariances)
    return mixture
