"""The fit: the state-space model on everyone, again without each fold, and corrections from those folds' errors."""

from dataclasses import dataclass, replace

import numpy as np

from nigra.models.forecaster.correction import Correction
from nigra.models.forecaster.dynamics import Dynamics, Outlook
from nigra.models.forecaster.links import Link
from nigra.models.forecaster.posterior import Posterior
from nigra.models.forecaster.reading import Reader
from nigra.models.forecaster.search import ENOUGH_PEOPLE, ROUNDS, Mode, climb
from nigra.models.forecaster.series import Series
from nigra.models.frames import Floats, Ints
from nigra.models.jobs import run_jobs
from nigra.models.panel import Panel
from nigra.models.scales import FEWEST_PEOPLE

FOLDS = 5
KNOT_LEVELS = np.array([1, 3, 5]) / 7
MOST_PAIRS = 40_000
STRAIGHTNESS = (0.0, 0.5, 1.0)
HANDICAP = 0.02  # of a straight link's error, since normal scores are the safer choice


@dataclass(frozen=True)
class Fit:
    dynamics: Dynamics
    folds: list[Dynamics]
    corrections: list[Correction]
    converged: bool
    evaluations: int


def with_best_links(reader: Reader, panel: Panel) -> Reader:
    """`reader` with each outcome's normal scores straightened as far as that helps to forecast its next value."""
    series, jobs = reader.read(panel).series, []
    for link, values in zip(reader.links.values(), panel.matrix(list(reader.links)).T, strict=True):
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[np.lexsort((values[rows], series.time[rows], series.person[rows]))]
        jobs.append((link, replace(series[rows], values=values[rows, None])))
    return replace(reader, links=dict(zip(reader.links, run_jobs(_best_link, jobs), strict=True)))


def _best_link(link: Link, raw: Series) -> Link:
    raw = raw.thinned(ENOUGH_PEOPLE)
    later, values = raw.follow_ups, raw.values[:, 0]
    if len(np.unique(raw.person[later])) < FEWEST_PEOPLE:
        return link

    def error(candidate: Link) -> float:
        series = replace(raw, values=candidate.to_scores(values)[:, None])
        posterior = Posterior(series, _knots(series))
        outlook = posterior.dynamics(climb(posterior, posterior.start()).vector).outlook(
            series, later - 1, series[later]
        )
        return float(np.abs(candidate.to_values(outlook.mean[:, 0]) - values[later]).mean())

    share = min(STRAIGHTNESS, key=lambda share: error(link.straightened(share, values)) * (1 + HANDICAP * share))
    return link.straightened(share, values)


def _knots(series: Series) -> Floats:
    return np.asarray(np.quantile(series.time[series.follow_ups], KNOT_LEVELS).round(2))


def train(series: Series, rng: np.random.Generator) -> Fit:
    """Fit a `series` in which every row has a value."""
    posterior = Posterior(series, knots := _knots(series))
    # People are dealt out by their number of visits, so that every fold has its share of the long histories.
    sizes = np.diff(series.starts)
    fold = (np.lexsort((rng.random(len(sizes)), sizes)).argsort() % FOLDS).repeat(sizes)
    mode = climb(Posterior(some := series.thinned(ENOUGH_PEOPLE), knots), posterior.start())
    if some is not series:
        mode = _refit(series, knots, mode.vector)
    modes = run_jobs(_refit, [(series[fold != number], knots, mode.vector) for number in range(FOLDS)])
    folds = [posterior.dynamics(each.vector) for each in modes]

    earlier, later, weights = pairs(series, rng)
    order = np.argsort(fold[earlier], kind="stable")
    earlier, later, weights = earlier[order], later[order], weights[order]
    held = (fold[earlier] == number for number in range(FOLDS))
    parts = [model.outlook(series, earlier[rows], series[later[rows]]) for model, rows in zip(folds, held, strict=True)]
    outlook = Outlook._make(np.concatenate(part) for part in zip(*parts, strict=True))
    context = series.person[later], fold[later], weights
    corrections = [Correction.learn(outlook, k, values, *context) for k, values in enumerate(series.values[later].T)]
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
