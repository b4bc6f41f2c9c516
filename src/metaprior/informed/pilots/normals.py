"""A mixture of multivariate normals: the form in which a pilot's posterior travels.

One normal would miss the skew that a few deaths leave, and the way in which a coefficient's spread
grows with an SD that is itself uncertain.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import LOG_2PI, Floats, log_sum_exp, normalised

MOST_COMPONENTS = 8
MOST_DRAWS = 16_000
_BLOCKS = 16
_PSEUDO_DRAWS = 2.0
"""Each component's covariance leans this much on the whole's, so that none collapses."""


@dataclass(frozen=True, eq=False)
class Normals:
    weights: Floats
    """(K,)"""
    means: Floats
    """(K, d)"""
    covariances: Floats
    """(K, d, d)"""

    @classmethod
    def one(cls, mean: Floats, covariance: Floats) -> "Normals":
        return cls(np.ones(1), mean[None], covariance[None])

    @property
    def mean(self) -> Floats:
        return self.weights @ self.means

    @property
    def covariance(self) -> Floats:
        gaps = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + (gaps.T * self.weights) @ gaps

    def mapped(self, matrix: Floats, shift: Floats | float = 0.0) -> "Normals":
        """The distribution of `matrix @ x + shift`."""
        means = self.means @ matrix.T + shift
        return Normals(self.weights, means, matrix @ self.covariances @ matrix.T)

    def standardised(self, mean: Floats, factor: Floats) -> "Normals":
        """The distribution of z, where `x = mean + factor @ z`."""
        inverse = np.linalg.inv(factor)
        return self.mapped(inverse, -inverse @ mean)

    def mixed(self, other: "Normals", weight: float) -> "Normals":
        return Normals(
            np.append((1 - weight) * self.weights, weight * other.weights),
            np.vstack([self.means, other.means]),
            np.vstack([self.covariances, other.covariances]),
        )

    def widened(self, weights: Floats, covariances: Floats) -> "Normals":
        """With noise added, which has each of these covariances with its weight."""
        sums = self.covariances[:, None] + covariances
        means = np.repeat(self.means, len(weights), axis=0)
        return Normals(np.outer(self.weights, weights).ravel(), means, np.vstack(list(sums)))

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


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`response` is normal around `design @ x`, with an SD of 1."""

    design: Floats
    response: Floats

    def standardised(self, mean: Floats, factor: Floats) -> "Likelihood":
        """The likelihood of z, where `x = mean + factor @ z`."""
        return Likelihood(self.design @ factor, self.response - self.design @ mean)

    def ignoring(self, direction: Floats) -> "Likelihood":
        """With any multiple of `direction` allowed in the response."""
        unit = direction / (np.linalg.norm(direction) or 1)
        design = self.design - np.outer(unit, unit @ self.design)
        return Likelihood(design, self.response - unit * (unit @ self.response))

    @property
    def precision(self) -> Floats:
        """Of the posterior under a standard normal prior."""
        return np.eye(self.design.shape[1]) + self.design.T @ self.design

    @property
    def mode(self) -> Floats:
        """Of that posterior."""
        return np.linalg.solve(self.precision, self.design.T @ self.response)

    def log_evidence(self, prior: Normals) -> float:
        """Up to a constant, under one normal with the prior's mean and covariance."""
        own = self.standardised(prior.mean, np.linalg.cholesky(prior.covariance))
        misfit = np.sum((own.response - own.design @ own.mode) ** 2) + np.sum(own.mode**2)
        return -float(misfit + np.linalg.slogdet(own.precision)[1]) / 2


def moments_of(draws: Floats) -> Normals:
    return Normals.one(draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)))


def fit_normals(draws: Floats) -> Normals:
    """The mixture with as many components as still help to predict draws that were held out."""
    whole = moments_of(draws)
    factor = np.linalg.cholesky(whole.covariance)
    z = np.linalg.solve(factor, (draws - whole.mean).T).T[:: -(-len(draws) // MOST_DRAWS)]
    # Neighbouring draws are alike, so whole stretches of a chain are held out.
    held = np.arange(len(z)) * _BLOCKS // len(z) % 4 == 0
    best = moments_of(z[~held])
    score = log_sum_exp(best.log_parts(z[held]))
    while len(best.weights) < MOST_COMPONENTS:
        trials = [_settled(start, z[~held], 30) for start in _splits(best, z[~held])]
        trial = max(trials, key=lambda each: log_sum_exp(each.log_parts(z[~held])).sum())
        trial = _settled(trial, z[~held], 60)
        gains = log_sum_exp(trial.log_parts(z[held])) - score
        if gains.mean() <= gains.std() / np.sqrt(len(gains)):
            break
        best, score = trial, score + gains
    return _settled(best, z, 30).mapped(factor, whole.mean)


def _splits(normals: Normals, z: Floats) -> list[Normals]:
    """The heaviest component cut in two: along its skew, and into a narrow and a wide half."""
    k = int(normals.weights.argmax())
    mean, covariance = normals.means[k], normals.covariances[k]
    factor = np.linalg.cholesky(covariance)
    own = np.linalg.solve(factor, (z - mean).T).T
    skew = (normalised(normals.log_parts(z))[:, k] * (own**2).sum(axis=1)) @ own
    step = 0.5 * factor @ skew / np.linalg.norm(skew)
    others = np.arange(len(normals.weights)) != k
    weights = np.append(normals.weights[others], [normals.weights[k] / 2] * 2)
    return [
        Normals(
            weights,
            np.vstack([normals.means[others], mean - shift, mean + shift]),
            np.vstack([normals.covariances[others], [covariance / ratio, covariance * ratio]]),
        )
        for shift, ratio in ((step, 1.0), (0 * step, 1.5))
    ]


def _settled(normals: Normals, z: Floats, steps: int) -> Normals:
    """Expectation-maximisation, for draws with unit covariance."""
    for _ in range(steps if len(normals.weights) > 1 else 1):
        shares = normalised(normals.log_parts(z)).T + 1e-12
        counts = shares.sum(axis=1)
        means = shares @ z / counts[:, None]
        gaps = z - means[:, None]
        scatter = (gaps.transpose(0, 2, 1) * shares[:, None]) @ gaps
        scatter += _PSEUDO_DRAWS * np.eye(z.shape[1])
        covariances = scatter / (counts + _PSEUDO_DRAWS)[:, None, None]
        normals = Normals(counts / counts.sum(), means, covariances)
    return normals
