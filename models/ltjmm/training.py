"""From a frame of visits to a cohort that can be fitted."""

from dataclasses import replace

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.frames import Bools, Floats, Ints, is_categorical
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.likelihood import Sums
from nigra.models.ltjmm.population import Columns, usual_range
from nigra.models.panel import Panel
from nigra.models.scales import FEWEST_PEOPLE, Scale


def require_sound(panel: Panel, columns: Columns) -> None:
    for name in columns.predictors:
        if is_categorical(panel.given, name):
            raise InputError(
                f"Covariate {name!r} holds categories; convert it to numbers, with a 0/1 column for each but one."
            )
    panel.require_sound(columns.outcomes, columns.predictors)


def training_rows(panel: Panel, columns: Columns) -> Bools:
    """The visits that have every covariate, of the people who have an outcome at one of them."""
    complete, values = columns.complete(panel), panel.matrix(columns.outcomes)
    observed = ~np.isnan(values) & complete[:, None]
    for name, column, seen in zip(columns.outcomes, values.T, observed.T, strict=True):
        if len(np.unique(panel.person[seen])) < FEWEST_PEOPLE:
            raise UnsupportedDataError(
                f"Fewer than {FEWEST_PEOPLE} people have outcome {name!r} together with every covariate; "
                "leave out that outcome or the covariates that they lack."
            )
        if not np.ptp(column[seen]):
            raise UnsupportedDataError(f"Outcome {name!r} is constant; leave it out.")
    return complete & panel.seen(observed.any(axis=1, keepdims=True), hindsight=True)[:, 0]


def with_normal_scores(columns: Columns, panel: Panel, rows: Bools, group: str | None) -> Columns:
    """`columns` with each outcome's scale learned from `rows`."""
    groups, scales = group_codes(panel, group), {}
    for (name, scale), values in zip(columns.scales.items(), panel.matrix(columns.outcomes).T, strict=True):
        seen = rows & ~np.isnan(values)
        scales[name] = Scale.normal_scores(name, values[seen], panel.person[seen], groups[seen], scale.sign)
    return replace(columns, scales=scales)


def require_noise(sums: Sums, cohort: Cohort, outcomes: list[str]) -> None:
    """Refuse an outcome that people's own lines fit exactly: its likelihood grows without bound as sigma falls."""
    fitted = np.bincount(sums.outcome, np.count_nonzero(sums.own, axis=(0, 2)))
    for name, spare, products in zip(outcomes, cohort.observed.sum(axis=0) - fitted, sums.remainder, strict=True):
        rank, rank_with_values = (np.linalg.matrix_rank(part, tol=1e-9) for part in (products[:-1, :-1], products))
        if spare > rank == rank_with_values:
            raise UnsupportedDataError(
                f"Outcome {name!r} has no noise within people, as when one measurement is copied to other rows; "
                "keep each measurement on one row, or leave the outcome out."
            )


def usual_ranges(columns: Columns, panel: Panel, rows: Bools) -> dict[str, Floats]:
    others = ["years", *columns.predictors]
    matrix = np.column_stack([columns.scores(panel), panel.matrix(others)])[rows]
    return {name: usual_range(column) for name, column in zip([*columns.outcomes, *others], matrix.T, strict=True)}


def group_codes(panel: Panel, group: str | None) -> Ints:
    """Each row's group as a number; -1 where it is unknown."""
    if group is None:
        return np.full(len(panel), -1)
    labels = panel.table.select(group).fill_nan(None).to_series().cast(pl.String)
    return labels.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
