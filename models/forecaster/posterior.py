"""The log posterior of the state-space model, as a function of one unconstrained vector.

The vector holds the population's effects; the logs of the state's SDs, the swings' rates and the noise's SDs; and the
inverse sinh of a unit lower triangle whose rows, at length 1, are the Cholesky factor of the state's correlations.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.kalman import BLOCKS, in_lanes, sweep
from nigra.models.forecaster.series import Series
from nigra.models.frames import Bools, Floats

# The priors, in normal scores and spans. Each log has an SD of 1.
LEVEL_SD, SLOPE_SD, BEND_SD, COVARIATE_SD, INTERACTION_SD = 3.0, 0.5, 0.2, 1.0, 0.2
STATE_SDS, RATE, NOISE_SD = (0.6, 0.25, 0.35), 1.65, 0.35
SHRINKAGE = 6.0  # the power of the correlations' determinant
OWN_SHARE = 0.005  # of each variance: it keeps the correlations of outcomes that determine each other below 1
LEAST_NOISE = 1e-4  # keeps the likelihood bounded when values are copied from visit to visit


@dataclass(frozen=True)
class Posterior:
    series: Series
    knots: Floats

    @property
    def outcomes(self) -> int:
        return len(self.series.values.T)

    @cached_property
    def design(self) -> Floats:
        return self.series.design(self.knots)

    @cached_property
    def free(self) -> Bools:
        """Which entries of the triangle are fitted. Swings are independent of levels and slopes."""
        is_swing = np.arange(BLOCKS * self.outcomes) >= 2 * self.outcomes
        return np.tril(np.equal.outer(is_swing, is_swing), -1)

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and precision of the vector's normal prior, which leaves out the triangle."""
        covariates, logs = self.series.covariates.shape[1], np.log([*STATE_SDS, RATE, NOISE_SD])
        sds = np.array([LEVEL_SD, SLOPE_SD, BEND_SD, COVARIATE_SD, INTERACTION_SD])
        sds = sds.repeat([1, 1, len(self.knots), covariates, covariates])
        parts = np.concatenate([0 * sds, logs]), np.concatenate([sds**-2.0, np.ones(len(logs))])
        mean, precision = (np.pad(part.repeat(self.outcomes), (0, int(self.free.sum()))) for part in parts)
        return mean, precision

    def start(self) -> Floats:
        """The prior's mean, with the effects of a ridge regression."""
        vector, terms = self.prior[0].copy(), self.design.shape[1]
        effects, ridge = (
            vector[: terms * self.outcomes].reshape(terms, -1),
            np.diag(self.prior[1][:: self.outcomes][:terms]),
        )
        for k, values in enumerate(self.series.values.T):
            design = self.design[seen := ~np.isnan(values)]
            effects[:, k] = np.linalg.solve(design.T @ design + ridge, design.T @ values[seen])
        return vector

    def dynamics(self, vector: Floats) -> Dynamics:
        return self._unpack(vector)[0]

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        """The log posterior, up to a constant, and its gradient."""
        value, (gradient,) = self.likelihood(vector, groups=1)
        (mean, precision), triangle = self.prior, self._unpack(vector)[1]
        squares = (triangle**2).sum(axis=1, keepdims=True)
        gradient -= precision * (vector - mean)
        gradient[-self.free.sum() :] -= (2 * SHRINKAGE * triangle * np.hypot(1, triangle) / squares)[self.free]
        return value - precision @ (vector - mean) ** 2 / 2 - SHRINKAGE * np.log(squares).sum(), gradient

    def prior_curvature(self, vector: Floats) -> Floats:
        """Roughly, along each axis."""
        squares = self._unpack(vector)[1] ** 2
        of_triangle = 2 * SHRINKAGE * (1 + squares) / squares.sum(axis=1, keepdims=True)
        return np.append(self.prior[1][: -self.free.sum()], of_triangle[self.free]) + 1

    def likelihood(self, vector: Floats, groups: int) -> tuple[float, Floats]:
        """The log likelihood, and its (groups, vector) gradient for each of that many runs of people."""
        (model, triangle, scale), series = self._unpack(vector), self.series
        people, size = len(series.starts) - 1, len(model.rate)
        group = np.arange(people) * groups // people
        history = series.starts, series.gaps, series.reach, series.values - self.design @ model.effects
        noise = np.tile(model.noise, (len(series), 1))
        value, pull, precision, for_prior, for_rate = sweep(
            *history, noise, in_lanes(model.covariance), model.rate, group
        )
        for_prior, for_rate = for_prior.reshape(groups, size, -1)[:, :, :size], for_rate.sum(axis=(2, 3))

        edges = series.starts[np.searchsorted(group, np.arange(groups + 1))]
        for_effects = [self.design[low:high].T @ pull[low:high] for low, high in pairwise(edges)]
        for_noise = np.add.reduceat(pull**2 - precision, edges[:-1]) * (model.noise - LEAST_NOISE)
        weighted, swings = for_prior * model.covariance, slice(-self.outcomes, None)
        rate = model.rate[swings]
        through_coherence = weighted[:, swings, swings] * (rate - rate[:, None]) / (rate + rate[:, None])
        lengths = np.linalg.norm(triangle, axis=1, keepdims=True)
        for_factor = 2 * (for_prior * scale) @ (factor := triangle / lengths)
        for_triangle = (for_factor - (for_factor * factor).sum(axis=2, keepdims=True) * factor) / lengths
        parts = [
            np.reshape(for_effects, (groups, -1)),
            2 * weighted.sum(axis=2),
            for_rate[:, swings] * rate + through_coherence.sum(axis=2),
            for_noise,
            for_triangle[:, self.free] * np.hypot(1, triangle[self.free]),
        ]
        return value, np.hstack(parts)

    def _unpack(self, vector: Floats) -> tuple[Dynamics, Floats, Floats]:
        """The model, its triangle, and what its correlations are multiplied by."""
        count = self.outcomes
        effects, logs, entries = np.split(vector, np.cumsum([self.design.shape[1] * count, (BLOCKS + 2) * count]))
        sds, rate, noise_sd = np.split(np.exp(logs), [BLOCKS * count, (BLOCKS + 1) * count])
        triangle, scale = np.eye(len(sds)), np.outer(sds, sds)
        triangle[self.free] = np.sinh(entries)
        factor = triangle / np.linalg.norm(triangle, axis=1, keepdims=True)
        # The correlations are those of the swings' shocks. Swings that fade at different rates agree less.
        scale[-count:, -count:] *= 2 * np.sqrt(np.outer(rate, rate)) / np.add.outer(rate, rate)
        covariance, rates = scale * (factor @ factor.T + OWN_SHARE * np.eye(len(sds))), np.pad(rate, (2 * count, 0))
        return (
            Dynamics(self.knots, effects.reshape(-1, count), covariance, rates, noise_sd**2 + LEAST_NOISE),
            triangle,
            scale,
        )
