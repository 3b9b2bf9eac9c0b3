"""A backtest's averages, with intervals from resampling people, since one person's errors go together."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.stats import beta, norm, t

from nigra.models.bands import BANDS
from nigra.models.evaluation.backtest import MODEL
from nigra.models.frames import Floats, Frame, columns_of, like

ALL = "all"
FEWEST_PEOPLE = 5  # behind a figure: with fewer it means little, and says too much about each
RESAMPLES = 1000
HORIZONS = {"up to 1 year": 1, "1 to 2 years": 2, "2 to 5 years": 5, "over 5 years": np.inf}
_SLACK = 0.1  # years: a yearly visit that comes a few weeks late is still that year's
_QUESTION = ("participant_id", "origin", "years", "outcome", "observed")
_COLUMNS = (*_QUESTION, "method", *BANDS, "crps", "sd")


def summarise(forecasts: Frame) -> Frame:
    """The mean absolute `error`, `crps` and `coverage` of the 95% intervals, by outcome, horizon and method.

    Each has `_lower` and `_upper`. The outcome "all" is the mean over outcomes, in training SDs.
    """
    return like(summary(columns_of(forecasts, _COLUMNS), by_horizon=True), forecasts)


def summary(forecasts: pl.DataFrame, *, by_horizon: bool) -> pl.DataFrame:
    observed, ahead = pl.col("observed"), pl.col("years") - pl.col("origin")
    rows = forecasts.with_columns(
        error=(observed - pl.col("median")).abs(), coverage=observed.is_between("lower", "upper").cast(pl.Float64)
    )
    edges = [-np.inf, *(years + _SLACK for years in HORIZONS.values())]
    spans = {name: ahead.is_between(edges[at], edges[at + 1], closed="right") for at, name in enumerate(HORIZONS)}
    tables = [
        _means(rows.filter(span, method=method), {"error": True, "crps": True, "coverage": False}).select(
            "outcome", pl.lit(horizon).alias("horizon"), pl.lit(method).alias("method"), pl.exclude("outcome")
        )
        for horizon, span in ({ALL: pl.lit(True)} | (spans if by_horizon else {})).items()
        for method in rows["method"].unique(maintain_order=True).to_list() or [MODEL]
    ]
    return pl.concat(tables).sort(pl.col("outcome") != ALL, "outcome", maintain_order=True)


def compare(forecasts: Frame, others: Frame) -> Frame:
    """Two models' `crps` and `other_crps` on the questions that both answered, and the paired `difference`.

    Below zero, the first is better. Both are put in the first one's training SDs for the outcome "all".
    """
    ours, theirs = (columns_of(each, _COLUMNS).filter(method=MODEL) for each in (forecasts, others))
    both = ours.join(theirs.select(*_QUESTION, other_crps="crps").unique(_QUESTION), _QUESTION)
    both = both.with_columns(difference=pl.col("crps") - pl.col("other_crps"))
    table = _means(both, dict.fromkeys(["crps", "other_crps", "difference"], True))
    return like(table.select(pl.exclude("^.*crps_(lower|upper)$")), forecasts)


def _means(rows: pl.DataFrame, figures: Mapping[str, bool]) -> pl.DataFrame:
    """Each figure's mean by outcome and over all. `figures` says whether each has units, or is a share."""
    rows = rows.filter(pl.col("participant_id").n_unique().over("outcome") >= FEWEST_PEOPLE)
    ends = ("", "_lower", "_upper")
    if rows.is_empty():
        keys = {"outcome": pl.String, "people": pl.Int64, "forecasts": pl.Int64}
        return pl.DataFrame(schema=keys | {name + end: pl.Float64 for name in figures for end in ends})
    sums = rows.group_by("participant_id", "outcome").agg(pl.col(*figures).sum(), count=pl.len())
    outcomes = rows.group_by("outcome").agg(pl.col("sd").mean()).sort("outcome")
    counts_by_person, *totals = _matrices(sums, ["count", *figures])
    num_people = len(counts_by_person)
    drawn = np.random.default_rng(0).multinomial(num_people, np.full(num_people, 1 / num_people), RESAMPLES)
    weights = np.vstack([np.ones(num_people), drawn])
    people = np.r_[num_people, (counts_by_person > 0).sum(axis=0)]
    counts = np.r_[rows.height, counts_by_person.sum(axis=0)].astype(np.int64)
    table = {
        "outcome": [ALL, *outcomes["outcome"]],
        "people": people,
        "forecasts": counts,
    }
    counted = weights @ counts_by_person
    for (name, has_units), total in zip(figures.items(), totals, strict=True):
        means = np.divide(weights @ total, counted, out=np.zeros_like(counted), where=counted > 0)
        means = np.where(counted > 0, means, means[0])  # a resample may miss a rare outcome
        overall = (means / (outcomes["sd"].to_numpy() if has_units else 1)).mean(axis=1)
        estimates, *resamples = np.column_stack([overall, means])
        lower, upper = _interval(np.array(resamples), people)
        if not has_units:  # where every forecast is a hit, so is every resample; a binomial's limits still hold
            hits, misses = estimates * counts, (1 - estimates) * counts
            lower = np.minimum(lower, np.nan_to_num(beta.ppf(BANDS["lower"], hits, misses + 1), nan=0))
            upper = np.maximum(upper, np.nan_to_num(beta.ppf(BANDS["upper"], hits + 1, misses), nan=1))
        table |= zip((name + end for end in ends), (estimates, lower, upper), strict=True)
    return pl.DataFrame(table)


def _matrices(sums: pl.DataFrame, names: Sequence[str]) -> Floats:
    """(names, people, outcomes), each in sorted order."""
    person, outcome = (sums[key].rank("dense").to_numpy() - 1 for key in ("participant_id", "outcome"))
    matrices = np.zeros((len(names), person.max() + 1, outcome.max() + 1))
    matrices[:, person, outcome] = sums.select(names).to_numpy().T
    return matrices


def _interval(resamples: Floats, people: Floats) -> Floats:
    """Hesterberg's expanded percentiles: the plain ones are too narrow for few people."""
    tail = norm.cdf(np.sqrt(people / (people - 1)) * t.ppf(BANDS["lower"], people - 1))
    ranks = np.rint(np.array([tail, 1 - tail]) * (len(resamples) - 1)).astype(np.int64)
    return np.take_along_axis(np.sort(resamples, axis=0), ranks, axis=0)
