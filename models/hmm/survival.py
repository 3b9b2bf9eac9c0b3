"""The observed time to the terminal state by starting state, by Kaplan and Meier's method.

Each function takes visits with `participant_id`, `years` and `state`. A person arrives at their first visit in the
terminal state, or is censored at their last visit. Those who start there are left out.
"""

import warnings

import polars as pl
from scipy import stats

_CURVE = {"start": pl.Int64, "years": pl.Float64} | dict.fromkeys(["share", "lower", "upper"], pl.Float64)


def arrivals(visits: pl.DataFrame, terminal: int) -> pl.DataFrame:
    """For each person the `start` state, whether they `arrived`, and the `years` until then or until censoring."""
    years, there = pl.col("years"), pl.col("state") == terminal
    paths = visits.drop_nulls("state").sort("years", "state").group_by("participant_id")
    people = paths.agg(
        start=pl.first("state"),
        arrived=there.any(),
        years=years.filter(there).min().fill_null(years.max()) - years.min(),
    )
    return people.filter(pl.col("start") != terminal).drop("participant_id").sort(pl.all())


def terminal_curves(visits: pl.DataFrame, terminal: int) -> pl.DataFrame:
    """For each `start`, the `share` not yet arrived from `years` on, with log-log 95% limits where they exist."""
    curves = [pl.DataFrame(schema=_CURVE)]
    for people in arrivals(visits, terminal).partition_by("start"):
        times = stats.CensoredData.right_censored(people["years"].to_numpy(), ~people["arrived"].to_numpy())
        curve = stats.ecdf(times).sf
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # no limits at a share of 0 or 1
            limits = curve.confidence_interval(method="log-log")
        columns = people["start"][0], curve.quantiles, *(c.probabilities for c in (curve, limits.low, limits.high))
        curves.append(pl.DataFrame(dict(zip(_CURVE, columns, strict=True))).cast(pl.Schema(_CURVE)))
    return pl.concat(curves).fill_nan(None)


def terminal_times(visits: pl.DataFrame, terminal: int, horizon: float = 5.0) -> pl.DataFrame:
    """For each `start`: its `people`, how many `arrived`, the `median` years with its 95% limits, and the
    `share_by_horizon`. What follow-up does not reach is null.
    """
    years, share = pl.col("years"), pl.col("share")

    def halved(curve: str) -> pl.Expr:
        return years.filter(pl.col(curve) <= 0.5 + 1e-9).min()

    is_known = (years.max() >= horizon) | (share.min() == 0)
    curves = terminal_curves(visits, terminal).group_by("start")
    times = curves.agg(
        median=halved("share"),
        lower=halved("lower"),
        upper=halved("upper"),
        share_by_horizon=pl.when(is_known).then(1 - share.filter(years <= horizon).min().fill_null(1)),
    )
    counts = arrivals(visits, terminal).group_by("start").agg(people=pl.len(), arrived=pl.sum("arrived"))
    return counts.join(times, "start").sort("start")
