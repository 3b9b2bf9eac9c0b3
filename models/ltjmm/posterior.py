"""The log posterior over one unconstrained vector: priors, transforms and the chain rule around the likelihood.

In order, the vector holds each outcome's coefficients (beta, then gamma), sigma, tau, the effects' SDs and their
partial correlations, all for the standardised cohort. Three choices keep the posterior close to a normal:

- The data pin down gamma times the SD of the time shift far better than either, so the vector holds that product.
- Positive values go through a softplus that bends within about a standard error of zero. A logarithm would bend
  every ridge, and put a steep wall above an SD that may be zero.
- Correlations come from partial correlations, which are independent under the LKJ prior.

The data cannot split the variance of an outcome seen once into noise and random intercept. As a density of
covariances, the prior on d correlated effects goes as each SD to the power -d, so it would hand most of that variance
to the noise. A factor exp(-d sigma^2 / 2) in the prior of such an outcome's sigma cancels that pull to first order.
"""

import math
from collections.abc import Callable

import numpy as np

from nigra.models.compiled import kernel
from nigra.models.frames import Floats
from nigra.models.ltjmm.cohort import Cohort, Units
from nigra.models.ltjmm.likelihood import log_likelihood, summarise, workspace
from nigra.models.ltjmm.parameters import Effects, Parameters

type Density = Callable[[Floats], tuple[float, Floats]]

NORMAL_VARIANCE = 100.0
CAUCHY_SCALE = 2.5
LKJ_SHAPE = 2.0


class Posterior:
    """The posterior of the population parameters given a cohort."""

    def __init__(self, cohort: Cohort, effects: Effects) -> None:
        self.effects, self.units, self.num_people = effects, Units.of(cohort), cohort.num_people
        self.sums = summarise(self.units.standardise(cohort), effects)
        outcomes, width = len(effects.sloped), cohort.design.shape[1] + 1
        sizes = [outcomes * width, outcomes, cohort.variance_design.shape[1], len(effects.free), len(effects.pairs[0])]
        self.ends = np.cumsum(sizes)
        self.size = int(self.ends[-1])
        self.bend = 1 / math.sqrt(cohort.num_people)  # where the softplus turns from exponential to straight
        self.noise_precision = np.where(effects.sloped, 0.0, len(effects.free) * effects.correlated)
        slopes = np.arange(len(effects.outcome)) >= outcomes
        self.effect_units = self.units.value_sd[effects.outcome] / np.where(slopes, self.units.years, 1)
        # The intercepts sum to zero on the outcomes' own scale, not on the standardised one.
        self.basis = effects.basis * self.effect_units[effects.free] / self.effect_units[:, None]

    def start(self) -> Floats:
        """A point of the right order of magnitude for any standardised cohort."""
        coefficients, sigma, tau, sd, _ = np.split(point := np.zeros(self.size), self.ends[:-1])
        coefficients.reshape(len(sigma), -1)[:, -1] = sigma[:] = sd[:] = 0.5
        sd[len(sigma) - 1 :] = 0.2
        tau[0] = 2.0
        return point

    def density(self) -> Density:
        """A function for one thread: a point's log density, up to a constant, and its gradient."""
        sums, ends, bend, basis, work = self.sums, self.ends, self.bend, self.basis, workspace(self.sums)
        theta, stretch, noise_precision = np.zeros(self.size), np.zeros(self.size), self.noise_precision
        factor, d_covariance = np.zeros((basis.shape[1],) * 2), np.zeros((len(basis),) * 2)

        def evaluate(point: Floats) -> tuple[float, Floats]:
            gradient = np.zeros(len(point))
            _constrain(point, ends, bend, theta, stretch, factor)
            root = basis.dot(factor)
            value = log_likelihood(*sums, work, theta, root.dot(root.T), gradient, d_covariance)
            d_factor = basis.T.dot((d_covariance + d_covariance.T).dot(root))
            value += _add_prior_and_pull_back(ends, bend, noise_precision, theta, stretch, factor, d_factor, gradient)
            return (value if math.isfinite(value) else -math.inf), gradient

        return evaluate

    def parameters(self, points: Floats) -> Parameters:
        """The parameters at `points` (..., size), in the units of the cohort."""
        units, free, leading = self.units, len(self.effects.free), points.shape[:-1]
        theta, stretch, factor = np.empty(points.shape), np.empty(self.size), np.zeros((free, free))
        later, earlier = self.effects.pairs
        for index in np.ndindex(leading):
            _constrain(np.ascontiguousarray(points[index]), self.ends, self.bend, theta[index], stretch, factor)
            unit_rows = factor / theta[index][self.ends[2] : self.ends[3], None]
            theta[index][self.ends[3] :] = (unit_rows @ unit_rows.T)[later, earlier]
        coefficients, sigma, tau, sd, correlation = np.split(theta, self.ends[:-1], axis=-1)
        coefficients = coefficients.reshape(*sigma.shape, -1) * units.value_sd[:, None]
        beta, tau = coefficients[..., :-1] @ units.design.T, tau @ units.variance_design.T
        beta[..., 0] += units.value_mean
        tau[..., 0] += 2 * math.log(units.years)
        gamma, sd = coefficients[..., -1] / units.years, sd * self.effect_units[self.effects.free]
        return Parameters(beta, gamma, sigma * units.value_sd, tau, sd, correlation.copy())


@kernel
def _constrain(point: Floats, ends: Floats, bend: float, theta: Floats, stretch: Floats, factor: Floats) -> None:
    """Fill `theta`, each entry's derivative by its own coordinate, and the free effects' Cholesky factor."""
    width, per_shift_sd = ends[0] // (ends[1] - ends[0]), math.exp(-0.5 * point[ends[1]])
    for i in range(len(point)):
        is_gamma = i < ends[0] and i % width == width - 1
        if i >= ends[3]:
            theta[i] = 1 - 2 / (1 + math.exp(2 * point[i]))
            stretch[i] = 1 - theta[i] * theta[i]
        elif is_gamma or ends[0] <= i < ends[1] or i >= ends[2]:
            x, scale = point[i] / bend, per_shift_sd if is_gamma else 1.0
            theta[i] = scale * bend * (x if x > 40 else math.log1p(math.exp(x)))
            stretch[i] = scale / (1 + math.exp(-x))
        else:
            theta[i], stretch[i] = point[i], 1.0
    at = ends[3]
    for i in range(len(factor)):
        left = theta[ends[2] + i]
        for j in range(i if ends[4] > ends[3] else 0):
            factor[i, j] = left * theta[at]
            left *= math.sqrt(stretch[at])
            at += 1
        factor[i, i] = left


@kernel
def _add_prior_and_pull_back(
    ends: Floats,
    bend: float,
    noise_precision: Floats,
    theta: Floats,
    stretch: Floats,
    factor: Floats,
    d_factor: Floats,
    gradient: Floats,
) -> float:
    """Turn the likelihood's derivatives into the posterior's by the point, and return the log prior and Jacobian."""
    value, free = 0.0, len(factor)
    for i in range(free):
        later = d_factor[i, i] * factor[i, i]  # the derivative by the log of a factor common to the rest of the row
        left = factor[i, i]
        for j in range(i - 1 if ends[4] > ends[3] else -1, -1, -1):
            at, shape = ends[3] + i * (i - 1) // 2 + j, LKJ_SHAPE + (free - 2 - j) / 2
            left /= math.sqrt(stretch[at])
            gradient[at] = d_factor[i, j] * left * stretch[at] - theta[at] * (later + 2 * shape)
            value += shape * math.log(stretch[at])
            later += d_factor[i, j] * factor[i, j]
        gradient[ends[2] + i] = later / theta[ends[2] + i]

    width, per_shift_sd, d_tau = ends[0] // (ends[1] - ends[0]), math.exp(-0.5 * theta[ends[1]]), 0.0
    for i in range(ends[3]):
        is_gamma, is_sd = i < ends[0] and i % width == width - 1, ends[0] <= i < ends[1] or i >= ends[2]
        square = theta[i] * theta[i]
        if is_sd:
            precision = noise_precision[i - ends[0]] if i < ends[1] else 0.0
            value -= math.log1p(square / CAUCHY_SCALE**2) + 0.5 * precision * square
            gradient[i] -= theta[i] * (2 / (CAUCHY_SCALE**2 + square) + precision)
        else:
            value -= 0.5 * square / NORMAL_VARIANCE
            gradient[i] -= theta[i] / NORMAL_VARIANCE
        if is_gamma:
            d_tau -= 0.5 * (gradient[i] * theta[i] + 1)
        if is_gamma or is_sd:
            value += math.log(stretch[i])
            gradient[i] = gradient[i] * stretch[i] + (1 - stretch[i] / (per_shift_sd if is_gamma else 1.0)) / bend
    gradient[ends[1]] += d_tau
    return value
