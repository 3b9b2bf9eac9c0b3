"""What a person's visits say about their effects, one value at a time, for many posterior draws at once.

Given the population parameters, a person's effects and time shift are jointly normal and never change. So a Kalman
filter without dynamics is exact, and its state after each visit is that visit's score.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nigra.models.compiled import kernel
from nigra.models.frames import Floats, Ints
from nigra.models.lanes import LANES, aligned, into_lanes, load, spread, store
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.parameters import Effects, Parameters

MEAN, VARIANCE = range(2)
MAX_LOG_VARIANCE = 25.0  # beyond this a prior is flat anyway, and the filter would lose its precision


class Filtered(NamedTuple):
    """Means and variances, in that order along the first axis, under each draw."""

    shift: Floats  # (2, visits, draws) of the time shift, given the rows up to and including each
    predicted: Floats  # (2, visits, outcomes, draws) of each value, given the person's values before it


class Packed(NamedTuple):
    """Draws, a multiple of `LANES` in number, laid out for the filter."""

    tau: Floats
    slope: Ints
    lanes: list[Floats]  # beta, gamma, the noise's variance and the effects' covariance

    @classmethod
    def of(cls, draws: Parameters, effects: Effects) -> Self:
        parts = draws.beta, draws.gamma, draws.sigma**2, draws.covariance(effects)
        return cls(draws.tau, effects.slope, list(map(into_lanes, parts)))


def run_filter(cohort: Cohort, draws: Packed, *, predict: bool = False) -> Filtered:
    """`predicted` is empty unless `predict` asks for it."""
    (visits, outcomes), blocks, size = cohort.values.shape, len(draws.tau) // LANES, draws.lanes[-1].shape[1] + 1
    shift, predicted = aligned(2, visits, blocks), aligned(2, visits if predict else 0, outcomes, blocks)
    log_variance = np.einsum("pc,dc->pd", cohort.variance_design, draws.tau).clip(max=MAX_LOG_VARIANCE)
    shift_variance = np.exp(log_variance, order="C").reshape(-1, blocks, LANES)
    # Fresh copies, as numba would compile anew for an array that is read-only or in another order.
    data = [np.array(part, order="C") for part in (cohort.person, cohort.years, cohort.values, cohort.design)]
    state = aligned(size + 2, size | 1)
    arguments: list[Any] = [*data, draws.slope, shift_variance, *draws.lanes, state, shift, predicted]
    _filter(*arguments)
    return Filtered(*(array.reshape(*array.shape[:-2], blocks * LANES) for array in (shift, predicted)))


def mixture(moments: Floats) -> tuple[Floats, Floats]:
    """The mean and SD over all draws, which adds the uncertainty of the parameters to the person's own."""
    with np.errstate(over="ignore", invalid="ignore"):  # an absurd value, which then gets a reason
        mean = np.einsum("...d->...", moments[MEAN]) / moments.shape[-1]  # quicker than `mean` along a short axis
        squares = np.einsum("...d->...", moments[VARIANCE] + (moments[MEAN] - mean[..., None]) ** 2)
        return mean, np.sqrt(squares / moments.shape[-1])


@kernel
def _filter(
    person: Ints,
    years: Floats,
    values: Floats,
    design: Floats,
    slope: Ints,
    shift_variance: Floats,
    beta: Floats,
    gamma: Floats,
    noise: Floats,
    covariance: Floats,
    state: Floats,
    shift: Floats,
    predicted: Floats,
) -> None:
    """`state` holds the lower half of the covariance of the effects and the shift, then their mean, then a gain."""
    last, zero = covariance.shape[1], spread(0.0)
    mean, gain = last + 1, last + 2
    for block in range(len(beta)):
        for row in range(len(person)):
            if row == 0 or person[row] != person[row - 1]:
                for i in range(last + 1):
                    store(state, (mean, i), zero)
                    for j in range(i + 1):
                        store(state, (i, j), load(covariance, (block, i, j)) if i < last else zero)
                store(state, (last, last), load(shift_variance, (person[row], block)))

            for k in range(len(slope)):
                missing = math.isnan(values[row, k])
                if missing and predicted.shape[1] == 0:
                    continue
                s, t, rate = max(slope[k], 0), years[row] if slope[k] >= 0 else 0.0, load(gamma, (block, k))
                for i in range(last + 1):
                    own = load(state, (max(i, k), min(i, k))) + t * load(state, (max(i, s), min(i, s)))
                    store(state, (gain, i), own + rate * load(state, (last, i)))
                expected = load(state, (mean, k)) + t * load(state, (mean, s))
                expected += rate * (years[row] + load(state, (mean, last)))
                for c in range(design.shape[1]):
                    expected += design[row, c] * load(beta, (block, k, c))
                variance = load(state, (gain, k)) + t * load(state, (gain, s)) + rate * load(state, (gain, last))
                variance += load(noise, (block, k))
                if predicted.shape[1]:
                    store(predicted, (MEAN, row, k, block), expected)
                    store(predicted, (VARIANCE, row, k, block), variance)
                if missing:
                    continue
                precision, surprise = 1.0 / variance, values[row, k] - expected
                for i in range(last + 1):
                    weight = load(state, (gain, i)) * precision
                    store(state, (mean, i), load(state, (mean, i)) + weight * surprise)
                    for j in range(i + 1):
                        store(state, (i, j), load(state, (i, j)) - weight * load(state, (gain, j)))

            store(shift, (MEAN, row, block), load(state, (mean, last)))
            store(shift, (VARIANCE, row, block), load(state, (last, last)))
