"""The fit: the state-space model on everyone, again without each fold, and corrections from those folds' errors."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from nigra.errors import UnsupportedDataError
from nigra.models.forecaster.correction import Correction
from nigra.models.forecaster.dynamics import Dynamics, Outlook
from nigra.models.forecaster.posterior import Posterior
from nigra.models.forecaster.search import ROUNDS, Mode, climb
from nigra.models.forecaster.series import Series
from nigra.models.frames import Floats, Ints
from nigra.models.jobs import spread
from nigra.models.panel import Panel

FOLDS = 5
FEWEST_REPEATED = 5
KNOT_LEVELS = np.array([1, 3, 5]) / 7
MOST_PAIRS = 40_000


@dataclass(frozen=True)
class Fit:
    dynamics: Dynamics
    folds: list[Dynamics]
    corrections: list[Correction]
    converged: bool
    evaluations: int


def require_follow_up(panel: Panel, outcomes: list[str]) -> None:
    measured = ~np.isnan(panel.matrix(outcomes)).all(axis=1)
    person, years = panel.person[measured], panel.years[measured]
    if len(np.unique(person[1:][(np.diff(person) == 0) & (np.diff(years) > 0)])) < FEWEST_REPEATED:
        raise UnsupportedDataError(
            f"Fewer than {FEWEST_REPEATED} people have outcomes at two times, so there is no change to learn; "
            "add follow-up visits."
        )


def train(series: Series, rng: np.random.Generator) -> Fit:
    """Fit a `series` in which every row has a value."""
    is_later = np.isfinite(series.gaps) & (series.gaps > 0)
    knots = np.quantile(series.time[is_later], KNOT_LEVELS).round(2)
    posterior = Posterior(series, knots)
    # People are dealt out by their number of visits, so that every fold has its share of the long histories.
    sizes = np.diff(series.starts)
    fold = (np.lexsort((rng.random(len(sizes)), sizes)).argsort() % FOLDS).repeat(sizes)
    with threadpool_limits(1):  # the matrices are small, and the folds need the cores
        mode = climb(posterior, posterior.start())
        modes = spread(_refit, [(series[fold != number], knots, mode.vector) for number in range(FOLDS)])
        folds = [posterior.dynamics(each.vector) for each in modes]

        earlier, later, weights = pairs(series, rng)
        order = np.argsort(fold[earlier], kind="stable")
        earlier, later, weights = earlier[order], later[order], weights[order]
        held = (fold[earlier] == number for number in range(FOLDS))
        parts = [
            model.outlook(series, earlier[rows], series[later[rows]]) for model, rows in zip(folds, held, strict=True)
        ]
        outlook = Outlook._make(np.concatenate(part) for part in zip(*parts, strict=True))
        context = series.person[later], fold[later], weights
        corrections = [
            Correction.learn(outlook, k, values, *context) for k, values in enumerate(series.values[later].T)
        ]
    every = [mode, *modes]
    converged, evaluations = all(each.converged for each in every), sum(each.evaluations for each in every)
    return Fit(posterior.dynamics(mode.vector), folds, corrections, converged, evaluations)


def _refit(series: Series, knots: Floats, start: Floats) -> Mode:
    return climb(Posterior(series, knots), start, ROUNDS[2:])


def pairs(series: Series, rng: np.random.Generator) -> tuple[Ints, Ints, Floats]:
    """Rows and later rows of the same person, sampled if there are many, with weights that let nobody dominate."""
    ends = series.starts[1:].repeat(np.diff(series.starts))
    is_last_at_its_time = np.append(series.gaps[1:] > 0, True)
    counts = (ends - np.arange(len(series)) - 1) * is_last_at_its_time
    total = np.cumsum(counts)
    chosen = np.sort(rng.choice(total[-1], min(total[-1], MOST_PAIRS), replace=False))
    earlier = np.searchsorted(total, chosen, "right")
    each = np.bincount(series.person, counts)
    weights = np.minimum(1, np.quantile(each[each > 0], 0.9) / each[series.person[earlier]])
    return earlier, ends[earlier] - (total[earlier] - chosen), weights
