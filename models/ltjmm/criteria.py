"""WAIC, PSIS-LOO and leave-one-person-out. Only `LTJMM.criteria` imports this module.

Given the population parameters a person's effects are normal, so every average over them is taken exactly. That
estimates the same quantities as sampling the effects, with far steadier importance weights.
"""

from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from nigra.models.frames import Floats
from nigra.models.lanes import LANES
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.kalman import Packed, run_filter
from nigra.models.ltjmm.parameters import Effects, Parameters

MAX_DRAWS = 1024
MAX_PARETO_K = 0.7
EVEN_WEIGHTS = 4.0  # while no weight is this many times the mean, there is no tail to smooth
PART = 16  # visits filtered at a time
LEAST_SIGMA = 0.01  # as a share of its mean: nearer zero, rounding swamps a value's variance given the others


def criteria(cohort: Cohort, posterior: Parameters, effects: Effects) -> dict[str, float]:
    """Each criterion on the deviance scale, its standard error, its effective parameters and its doubtful units."""
    draws = posterior.map(lambda array: np.concatenate(list(array)))
    count = min(len(draws.gamma), MAX_DRAWS) // LANES * LANES
    draws = draws.map(lambda array: array[np.linspace(0, len(array) - 1, count).astype(int)])
    draws = replace(draws, sigma=np.maximum(draws.sigma, LEAST_SIGMA * draws.sigma.mean(axis=0)))
    packed = Packed.of(draws, effects)
    parts = [_pointwise(part, packed, draws.sigma) for _, part in cohort.parts(PART)]
    figures = {}
    for name in parts[0]:
        elpd, penalty, doubtful = np.hstack([part[name] for part in parts])
        figures[name] = -2 * elpd.sum()
        figures[f"{name}_se"] = 2 * np.sqrt(len(elpd)) * elpd.std()
        figures[f"{name}_parameters"] = penalty.sum()
        figures[f"{name}_doubtful"] = doubtful.mean()
    return {name: float(value) for name, value in figures.items()}


def _pointwise(cohort: Cohort, draws: Packed, sigma: Floats) -> dict[str, Floats]:
    """For each criterion, the (3, units) expected log density, penalty and whether the unit is doubtful."""
    joined, again = cohort.with_queries(cohort.last_rows[cohort.person], cohort.years, cohort.design)
    predicted = run_filter(joined, draws, predict=True).predicted
    row, outcome = np.nonzero(cohort.observed)
    values, noise = cohort.values[row, outcome, None], sigma.T[outcome] ** 2

    # The chain rule: a person's density is the product of each value's, given those before it.
    mean, variance = predicted[:, joined.observed]
    firsts = np.flatnonzero(np.diff(cohort.person[row], prepend=-1))
    by_person = np.add.reduceat(_log_normal(values - mean, variance), firsts)

    mean, variance = predicted[:, again[row], outcome]
    error, doubt = values - mean, variance - noise  # of the noise-free value, given all of the person's values
    fit = _log_mean_exp(_log_normal(error, variance))
    expected = _log_normal(error, noise) - 0.5 * doubt / noise
    penalty = expected.var(axis=1) + (doubt * (doubt / 2 + error**2) / noise**2).mean(axis=1)
    inflation = noise / (noise - doubt)
    return {
        "waic": np.array([fit - penalty, penalty, penalty > 0.4]),
        # Its parameters are counted as in the paper, with the person's effects.
        "looic": _psis(_log_normal(error * inflation, noise * inflation), fit),
        "person_looic": _psis(by_person, _log_mean_exp(by_person)),
    }


def _psis(log_density: Floats, fit: Floats) -> Floats:
    """Leave each unit out by importance sampling. Smoothing costs far more, so only uneven weights get it."""
    least = log_density.min(axis=1)  # taken out so that no weight overflows
    elpd, pareto_k = -_log_mean_exp(-log_density), np.zeros(len(least))
    if (uneven := elpd - least > np.log(EVEN_WEIGHTS)).any():
        smoothed, pareto_k[uneven], _ = array_stats.loo((log_density[uneven] - least[uneven, None])[:, None])
        elpd[uneven] = smoothed + least[uneven]
    return np.array([elpd, fit - elpd, pareto_k > MAX_PARETO_K])


def _log_mean_exp(logs: Floats) -> Floats:
    """Along the rows; SciPy's `logsumexp` takes several times as long."""
    top = logs.max(axis=1)
    return np.asarray(top + np.log(np.exp(logs - top[:, None]).mean(axis=1)))


def _log_normal(error: Floats, variance: Floats) -> Floats:
    return np.asarray(-0.5 * (np.log(2 * np.pi * variance) + error**2 / variance))
