"""The paper's description of a cohort, which needs no fitted model: Tables 2 and 3, and Figure 1."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl
from scipy import stats

from nigra.models.frames import Bools, Floats, Frame, like
from nigra.models.ltjmm.training import group_codes
from nigra.models.panel import KEYS, Panel
from nigra.models.scales import FEWEST_PEOPLE, group_weights, mid_ranks

PERCENTILES = {"min": 0.0, "25th": 0.25, "50th": 0.5, "75th": 0.75, "max": 1.0}
BASELINE_YEARS = 0.1  # a value counts as baseline up to here, so that screening visits do too


def baseline_table(visits: Frame, variables: Sequence[str], group: str | None = None) -> Frame:
    """`n`, `min`, `max`, `mean` and `se` by `variable` and `group`, with the ANOVA `p_value` between the groups.

    Each person gives their value nearest to year 0, from the baseline visit or before it.
    """
    panel = _panel(visits, variables, group)
    table = pl.DataFrame(dict(zip(variables, panel.matrix(variables).T, strict=True)), nan_to_null=True)
    labels = panel.table.select(group).fill_nan(None).to_series().cast(pl.String) if group else pl.lit(None, pl.String)
    keys = panel.table.select(KEYS).with_columns(group=labels)
    values = (
        pl.concat(keys.with_columns(variable=pl.lit(name, pl.Enum(variables)), value=table[name]) for name in variables)
        .filter(pl.col("value").is_not_null(), pl.col("years") <= BASELINE_YEARS)
        .filter(pl.col("years").abs() == pl.col("years").abs().min().over("participant_id", "variable"))
        .group_by("variable", "group", "participant_id")
        .agg(pl.col("value").mean())
    )
    p_values = {name: _anova(rows.drop_nulls("group")) for (name,), rows in values.group_by("variable")}
    value = pl.col("value")
    summary = values.group_by("variable", "group").agg(
        n=pl.len(), min=value.min(), max=value.max(), mean=value.mean(), se=value.std() / pl.len().sqrt()
    )
    summary = summary.sort("variable", "group", nulls_last=True).cast({"variable": pl.String})
    return like(
        summary.with_columns(p_value=pl.Series([p_values[name] for name in summary["variable"]], dtype=pl.Float64)),
        visits,
    )


def percentile_table(visits: Frame, outcomes: Sequence[str], group: str | None = None) -> Frame:
    """Each recorded `outcome`'s range and quartiles over all visits, with each group given the same total weight."""
    rows = [
        (name, *np.quantile(values, list(PERCENTILES.values()), weights=weights, method="inverted_cdf"))
        for name, _, values, weights in _weighted(_panel(visits, outcomes, group), outcomes, group)
    ]
    return like(pl.DataFrame(rows, ["outcome", *PERCENTILES], orient="row"), visits)


def percentile_ranks(
    visits: Frame, outcomes: Sequence[str], lower_is_worse: Sequence[str] = (), group: str | None = None
) -> Frame:
    """The keys, and each value as its weighted percentile from 0 to 1, where higher is worse."""
    panel = _panel(visits, outcomes, group)
    ranks = {name: np.full(len(panel), np.nan) for name in outcomes}
    for name, seen, values, weights in _weighted(panel, outcomes, group):
        ranks[name][seen] = mid_ranks(-values if name in lower_is_worse else values, weights)
    return panel.as_given(panel.table.select(KEYS).hstack(pl.DataFrame(ranks)))


def rank_correlations(visits: Frame, outcomes: Sequence[str]) -> Frame:
    """Spearman's correlation, as `estimate`, of a `first` and a `second` outcome over the `visits` that have both."""
    panel, rows = Panel.of(visits, outcomes), []
    columns = dict(zip(outcomes, panel.matrix(outcomes).T, strict=True))
    for first, second in product(outcomes, repeat=2):
        both = ~np.isnan(columns[first] + columns[second])
        pair = pl.DataFrame({"x": columns[first][both], "y": columns[second][both]})
        enough = len(np.unique(panel.person[both])) >= FEWEST_PEOPLE
        estimate = pair.select(pl.corr("x", "y", method="spearman")).item() if enough else np.nan
        rows.append((first, second, estimate, pair.height))
    return like(pl.DataFrame(rows, ["first", "second", "estimate", "visits"], orient="row"), visits)


def _panel(visits: Frame, names: Sequence[str], group: str | None) -> Panel:
    return Panel.of(visits, [*names, *([group] if group else [])])


def _weighted(panel: Panel, outcomes: Sequence[str], group: str | None) -> Iterator[tuple[str, Bools, Floats, Floats]]:
    """For each outcome that is recorded at all: its name, its rows, its values and their weights."""
    groups = group_codes(panel, group)
    for name, values in zip(outcomes, panel.matrix(outcomes).T, strict=True):
        if (seen := ~np.isnan(values)).any():
            yield name, seen, values[seen], group_weights(panel.person[seen], groups[seen])


def _anova(values: pl.DataFrame) -> float | None:
    samples = [rows["value"].to_numpy() for rows in values.partition_by("group")]
    if len(samples) < 2 or not any(np.ptp(sample) for sample in samples):
        return None
    return float(stats.f_oneway(*samples).pvalue)
