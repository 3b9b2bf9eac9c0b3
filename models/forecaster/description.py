"""What a fitted Forecaster says of a cohort, as frames."""

from itertools import compress

import numpy as np
import polars as pl

from nigra.models.forecaster.model import Forecaster
from nigra.models.scales import FEWEST_PEOPLE


def followed(model: Forecaster) -> list[str]:
    """The outcomes whose change was learned from later visits."""
    return list(compress(model.outcomes, model.scorer_.followed))


def expected_changes(model: Forecaster, scored: pl.DataFrame, group: str) -> pl.DataFrame:
    """By outcome and group, medians of people's latest value, of its forecast change, and of that 95% interval.

    `scored` has the visits beside what `predict` gave for them.
    """
    tables = []
    for name in model.outcomes:
        latest = scored.drop_nulls(name).sort("years").unique("participant_id", keep="last")
        change, lower, upper = (
            (pl.col(f"{name}_forecast{end}") - pl.col(name)).median() for end in ("", "_lower", "_upper")
        )
        table = latest.group_by(group).agg(
            people=pl.len(), latest=pl.col(name).median(), change=change, change_lower=lower, change_upper=upper
        )
        tables.append(
            table.filter(pl.col("people") >= FEWEST_PEOPLE).sort(group).select(pl.lit(name).alias("outcome"), pl.all())
        )
    return pl.concat(tables, how="vertical_relaxed").filter(pl.col("outcome").is_in(followed(model)))


def variance_shares(model: Forecaster) -> pl.DataFrame:
    """For each outcome that was followed, how the variance between people divides after one span."""
    dynamics, count = model.scorer_.dynamics, len(model.outcomes)
    blocks = np.einsum("akbk->abk", dynamics.covariance.reshape(3, count, 3, count))
    parts = {"level and slope": blocks[:2, :2].sum(axis=(0, 1)), "swings": blocks[2, 2], "noise": dynamics.noise}
    shares = pl.DataFrame(
        {"outcome": list(model.outcomes)} | {name: part / sum(parts.values()) for name, part in parts.items()}
    )
    return shares.filter(pl.col("outcome").is_in(followed(model)))


def slope_correlations(model: Forecaster) -> pl.DataFrame:
    """The `estimate` of the correlation of people's slopes, for each `first` and later `second` outcome."""
    names, count = np.array(model.outcomes), len(model.outcomes)
    covariance, (first, second) = (
        model.scorer_.dynamics.covariance[count:-count, count:-count],
        np.triu_indices(count, 1),
    )
    sds = np.sqrt(np.diag(covariance))
    return pl.DataFrame(
        {"first": names[first], "second": names[second], "estimate": (covariance / np.outer(sds, sds))[first, second]}
    )
