"""What a fitted model says about the course of the disease: the paper's Figures 3 to 9, as frames.

Severity is an outcome's percentile in the training data, from 0 to 1, where higher is worse.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import ndtr

from nigra.errors import InputError
from nigra.models.frames import Floats, Frame, as_kind, columns_of, like
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.model import LTJMM
from nigra.models.ltjmm.scoring import moments_after
from nigra.models.panel import KEYS

INTERVAL = {"estimate": 0.5, "lower": 0.025, "upper": 0.975}


def shifts_by_group(model: LTJMM, visits: Frame, group: str) -> Frame:
    """The number of `people` in each `group`, and the quartiles of their time shifts, from all of their visits."""
    scores = columns_of(model.predict(visits, hindsight=True), ["participant_id", "time_shift"])
    people = scores.with_columns(group=columns_of(visits, [group]).to_series()).drop_nulls("time_shift")
    shift = pl.col("time_shift")
    table = (
        people.unique(["participant_id", "group"])
        .group_by("group")
        .agg(
            people=pl.len(),
            lower_quartile=shift.quantile(0.25, "linear"),
            median=shift.median(),
            upper_quartile=shift.quantile(0.75, "linear"),
        )
    )
    return like(table.sort("median"), visits)


def slope_correlations(model: LTJMM) -> Frame:
    """The correlation of the random slopes of each `first` and `second` outcome; none with independent effects."""
    names = pl.col("parameter").str.extract_groups(r"^correlation\[slope:(?<first>.*),slope:(?<second>.*)\]$")
    table = columns_of(model.summary(), ["parameter", *INTERVAL]).with_columns(parameter=names).unnest("parameter")
    return as_kind(table.drop_nulls("first"), model.frame_kind_)


def fitted_severity(model: LTJMM, visits: Frame) -> Frame:
    """Each value's `observed` severity, and the one `predicted` by the person's own line through all their visits."""
    keys, cohort = _cohort(model, visits)
    after = cohort.last_rows[cohort.person]
    predicted, _ = moments_after(model.population_, cohort, after, cohort.years, cohort.design)
    row, outcome = np.nonzero(cohort.observed)
    table = keys[row].with_columns(
        outcome=pl.Series(list(model.outcomes)).gather(outcome),
        observed=ndtr(cohort.values[row, outcome]),
        predicted=ndtr(predicted[row, outcome]),
    )
    return like(table, visits)


def population_curves(
    model: LTJMM,
    covariates: Mapping[str, float],
    years: ArrayLike,
    time_shift: float = 0.0,
    advancing: Sequence[str] = (),
) -> Frame:
    """The severity of each `outcome` by `years` from baseline, as `estimate` with a 95% interval.

    It is that of a person with these baseline `covariates`, this `time_shift` and no effects of their own. The
    `advancing` covariates, such as age at the visit, gain one a year, and the others stay.
    """
    level, rate = _population_lines(model, covariates, time_shift, advancing)
    times = np.asarray(years, dtype=float).ravel()
    bands = ndtr(np.quantile(level + times[:, None, None] * rate, list(INTERVAL.values()), axis=1))
    keys = {"years": np.repeat(times, len(model.outcomes)), "outcome": list(model.outcomes) * len(times)}
    return as_kind(pl.DataFrame(keys | dict(zip(INTERVAL, bands.reshape(3, -1), strict=True))), model.frame_kind_)


def population_order(
    model: LTJMM, covariates: Mapping[str, float], time_shift: float = 0.0, advancing: Sequence[str] = ()
) -> Frame:
    """The `share` of posterior draws in which each `outcome` is the first, second and so on (`position`) to pass 0.5.

    The arguments are those of `population_curves`. The rows are sorted by the outcomes' mean position.
    """
    return as_kind(_positions(model, *_population_lines(model, covariates, time_shift, advancing)), model.frame_kind_)


def personal_order(model: LTJMM, visits: Frame, advancing: Sequence[str] = ()) -> Frame:
    """As `population_order`, over people: each has their own lines, from the covariates of their first visit."""
    _, cohort = _cohort(model, visits)
    people = np.unique(cohort.person[cohort.observed.any(axis=1)])
    if not len(people):
        raise InputError("Nobody has an outcome together with every covariate; give visits that can be scored.")
    first, after, step = np.searchsorted(cohort.person, people), cohort.last_rows[people], _step(model, advancing)
    level, later = (
        moments_after(
            model.population_, cohort, after, times, cohort.design[first] + np.outer(times - cohort.years[first], step)
        )[0]
        for times in (np.zeros(len(people)), np.ones(len(people)))
    )
    return like(_positions(model, level, later - level), visits)


def _require_percentiles(model: LTJMM) -> None:
    model.require_fitted()
    if not model.transform:
        raise InputError('Severity is a percentile; fit the model with transform="normal_scores".')


def _cohort(model: LTJMM, visits: Frame) -> tuple[pl.DataFrame, Cohort]:
    """The keys and the cohort of the visits that have every covariate."""
    _require_percentiles(model)
    columns = model.population_.columns
    panel = columns.panel(visits)
    complete = columns.complete(panel)
    return panel.table.select(KEYS).filter(pl.Series(complete)), columns.cohort(panel, complete)


def _step(model: LTJMM, advancing: Sequence[str]) -> Floats:
    """How much a row of the design grows in a year."""
    if strangers := set(advancing) - set(model.covariates):
        raise InputError(f"advancing names {min(strangers)!r}, which is not among the model's covariates; correct it.")
    return np.array([0.0, *(name in advancing for name in model.covariates)])


def _population_lines(
    model: LTJMM, covariates: Mapping[str, float], time_shift: float, advancing: Sequence[str]
) -> tuple[Floats, Floats]:
    """The (draws, outcomes) score at baseline, and its change per year."""
    _require_percentiles(model)
    design = np.array([1, *(covariates.get(name) for name in model.covariates)], dtype=float)
    if set(covariates) != set(model.covariates) or not np.isfinite([*design, time_shift]).all():
        raise InputError(f"Give a number for time_shift and for just these covariates: {list(model.covariates)}.")
    draws = model.draws_.map(lambda array: np.concatenate(list(array)))
    return draws.beta @ design + draws.gamma * time_shift, draws.gamma + draws.beta @ _step(model, advancing)


def _positions(model: LTJMM, level: Floats, rate: Floats) -> pl.DataFrame:
    """From (lines, outcomes) arrays. A line that does not rise comes first if it starts above zero, and else last."""
    crossing = np.divide(-level, rate, out=np.where(level > 0, -np.inf, np.inf), where=rate > 0)
    position, places = np.lexsort((-level, crossing)).argsort(axis=1), np.arange(level.shape[1])
    order = np.argsort(position.mean(axis=0), kind="stable")
    return pl.DataFrame(
        {
            "outcome": np.repeat(np.array(model.outcomes)[order], len(places)),
            "position": np.tile(places + 1, len(places)),
            "share": (position[:, order, None] == places).mean(axis=0).ravel(),
        }
    )
