"""What the states mean. Each function takes a frame of visits with `participant_id`, `years` and their `state`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import stats

from nigra.models.hmm.chain import powers
from nigra.models.hmm.model import ProgressiveHMM
from nigra.models.hmm.sequences import to_steps

MARKED = 0.5  # SDs from the mean of all visits, at which a measure marks a state
CHANGED = 0.1  # SDs from the state before, at which a change is named
MOST_MARKS = 3


def by_state(visits: pl.DataFrame, measures: Sequence[str]) -> pl.DataFrame:
    """For each `measure` and `state`: its `visits` and `people`, their `total` and `mean`, and that mean's `z` among
    all visits. `lower` and `upper` allow for people's repeated visits. A Boolean's mean is a share.
    """
    long = visits.select("participant_id", "state", pl.col(list(measures)).cast(pl.Float64).fill_nan(None))
    long = long.unpivot(index=["participant_id", "state"], variable_name="measure").drop_nulls()
    value, count = pl.col("value"), pl.col("people")
    people = (
        long.with_columns(
            z=((value - value.mean()) / value.std()).over("measure").fill_nan(0),
            residual=(value - value.mean()).over("measure", "state"),
        )
        .group_by("measure", "state", "participant_id")
        .agg(pl.col("value", "z", "residual").sum(), visits=pl.len())
    )
    table = people.group_by("measure", "state").agg(
        pl.col("visits").sum(),
        people=pl.len(),
        total=value.sum(),
        mean=value.sum() / pl.col("visits").sum(),
        z=pl.col("z").sum() / pl.col("visits").sum(),
        error=pl.col("residual").pow(2).sum().sqrt() / pl.col("visits").sum(),
    )
    reach = pl.Series(stats.t.ppf(0.975, table["people"].to_numpy() - 1.0)).fill_nan(None)
    margin = pl.col("error") * (count / (count - 1)).sqrt() * reach
    table = table.with_columns(lower=pl.col("mean") - margin, upper=pl.col("mean") + margin).drop("error")
    return table.sort(pl.col("measure").cast(pl.Enum(list(measures))), "state")


def describe_states(visits: pl.DataFrame, measures: Sequence[str]) -> pl.DataFrame:
    """Each `state` with its `people` and `visits`, the measures that are markedly `higher` and `lower` in it than in
    all visits, and those that have `changed` most since the state before.
    """
    measure, z, change = pl.col("measure"), pl.col("z"), pl.col("change")
    signed = pl.format("{} {}", measure, pl.when(change > 0).then(pl.lit("up")).otherwise(pl.lit("down")))

    def words(name: pl.Expr, strength: pl.Expr, least: float) -> pl.Expr:
        strongest = name.filter(strength >= least).sort_by(strength.filter(strength >= least), descending=True)
        return strongest.head(MOST_MARKS).str.join(", ")

    marks = by_state(visits, measures).with_columns(change=z.diff().over("measure")).group_by("state")
    named = marks.agg(
        higher=words(measure, z, MARKED), lower=words(measure, -z, MARKED), changed=words(signed, change.abs(), CHANGED)
    )
    counts = visits.drop_nulls("state").group_by("state").agg(people=pl.n_unique("participant_id"), visits=pl.len())
    return counts.join(named, "state", how="left").sort("state")


def compare_states(visits: pl.DataFrame, measures: Sequence[str]) -> pl.DataFrame:
    """Whether each measure differs between states: chi-squared for a Boolean, else Kruskal-Wallis.

    `statistic` and `p_visits` take all visits as independent, as the paper does, which overstates the evidence.
    `p_people` takes each person's last assessed visit, and is simulated for a Boolean, whose events may be few.
    `correlation` is Spearman's with the state's number. They are null where the measure or the state never varies.
    """
    rows = []
    for measure in measures:
        is_event = visits.schema[measure] == pl.Boolean
        seen = visits.select("participant_id", "years", "state", value=pl.col(measure).cast(pl.Float64).fill_nan(None))
        seen = seen.drop_nulls().sort(pl.all())
        last = seen.unique("participant_id", keep="last", maintain_order=True)
        correlation = seen.select(pl.corr("state", "value", method="spearman")).item()
        results = *_test(seen, is_event, simulate=False), _test(last, is_event, simulate=True)[1], correlation
        rows.append((measure, "chi-squared" if is_event else "Kruskal-Wallis", len(last), len(seen), *results))
    counts, figures = ("people", "visits"), ("statistic", "p_visits", "p_people", "correlation")
    schema = {"measure": pl.String, "test": pl.String} | dict.fromkeys(counts, pl.Int64)
    return pl.DataFrame(rows, schema | dict.fromkeys(figures, pl.Float64), orient="row").fill_nan(None)


def _test(seen: pl.DataFrame, is_event: bool, simulate: bool) -> tuple[float | None, float | None]:
    if seen["state"].n_unique() < 2 or seen["value"].n_unique() < 2:
        return None, None
    if is_event:
        counts = stats.contingency.crosstab(seen["state"].to_numpy(), seen["value"].to_numpy()).count
        method = stats.MonteCarloMethod(rng=np.random.default_rng(0)) if simulate else None
        result = stats.chi2_contingency(counts, correction=False, method=method)
    else:
        result = stats.kruskal(*(group["value"].to_numpy() for group in seen.partition_by("state")))
    return float(result.statistic), float(result.pvalue)


def state_shares(visits: pl.DataFrame) -> pl.DataFrame:
    """For each whole `year` since people's first visit, the `people` seen and each `state`'s `share` of them.

    Each person counts once a year, by the state probabilities of the visit nearest to it.
    """
    elapsed = pl.col("years") - pl.col("years").min().over("participant_id")
    nearest = (
        visits.drop_nulls("state")
        .with_columns(year=elapsed.round().cast(pl.Int64), distance=(elapsed - elapsed.round()).abs())
        .sort("distance", "years")
        .unique(["participant_id", "year"], keep="first")
    )
    shares = nearest.group_by("year").agg(pl.col(r"^state_\d+_probability$").mean(), people=pl.len())
    long = shares.unpivot(index=["year", "people"], variable_name="state", value_name="share")
    return long.with_columns(pl.col("state").str.extract(r"(\d+)").cast(pl.Int64)).sort("year", "state")


def timelines(visits: pl.DataFrame, count: int = 40) -> pl.DataFrame:
    """The `years` since the first visit and the `state` of `count` people, evenly spread from mildest to most advanced.

    They are numbered as `person`, and no id is given.
    """
    seen = visits.drop_nulls("state").sort("participant_id", "years")
    people = seen.group_by("participant_id").agg(start=pl.first("state"), mean=pl.mean("state"), visits=pl.len())
    people = people.sort(pl.all().exclude("participant_id"), "participant_id")
    places = np.unique(np.linspace(0, len(people) - 1, min(count, len(people))).round().astype(int))
    chosen = people[places].select("participant_id").with_row_index("person", 1)
    paths = chosen.join(seen, "participant_id", maintain_order="left_right")
    return paths.select("person", pl.col("years") - pl.col("years").min().over("person"), "state")


def state_means(model: ProgressiveHMM) -> pl.DataFrame:
    """Each `state` with the features that the model expects in it without treatment."""
    model.require_fitted()
    means = model.readout_.centre + model.parameters_.means @ model.readout_.loadings.T
    return pl.DataFrame(means, model.features_, orient="row").with_columns(state=pl.int_range(pl.len()) + 1)


def transitions(model: ProgressiveHMM, years: float = 1.0) -> pl.DataFrame:
    """The `probability` that someone in `state` is in `next_state` after `years`, rounded to whole steps."""
    model.require_fitted()
    chances = powers(model.parameters_.transition, to_steps(np.array([years]), model.step_years))[0]
    start, end = np.triu_indices(model.num_states_)
    return pl.DataFrame({"state": start + 1, "next_state": end + 1, "probability": chances[start, end]})
