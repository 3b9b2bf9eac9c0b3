"""A cohort as the table that a model reads: one row a visit, with one exam's scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nigra.etl.tables import STATE, Cohort
from nigra.schemas.selection import Selection
from nigra.schemas.vocabulary import MED_STATES

_STATELESS = len(MED_STATES)  # the rank of what is not examined in a state


def visit_table(cohort: Cohort, selection: Selection) -> pl.DataFrame:
    """Every visit of `cohort`, with a column for each selected concept.

    An exam in another state counts as missing, and so do exams and doses from the start of deep brain stimulation.
    `exam_left_out` gives the reason where that leaves a visit with no exam.
    """
    people = cohort.participants.select(
        "participant_id",
        "cohort",
        "baseline_age",
        "treatment_start_years",
        "dbs_years",
        female=(pl.col("sex") == "female").cast(pl.Float64),
    )
    has_dbs = (pl.col("years") >= pl.col("dbs_years")).fill_null(False) & (not selection.after_dbs)
    visits = (
        cohort.visits.select("visit_id", "participant_id", "label", "years", "age", "ledd", "ledd_known")
        .join(people, "participant_id", how="left", maintain_order="left")
        .with_columns(
            has_dbs=has_dbs,
            ledd=pl.when(~has_dbs).then("ledd"),
            ledd_known=pl.when(has_dbs).then(0.0).otherwise("ledd_known"),
        )
    )
    names = sorted(cohort.by_concept.keys() & selection.concepts)
    preferred = list(dict.fromkeys([*selection.states, *sorted(MED_STATES)]))
    row, concept, rank, value = _observations(cohort, names, preferred)
    best = np.full(visits.height, _STATELESS, rank.dtype)
    np.minimum.at(best, row, rank)
    state = pl.lit(pl.Series([*preferred, None]).gather(best))
    after_dbs = pl.when(state.is_not_null(), "has_dbs").then(pl.lit("after DBS"))
    reason = after_dbs.when(~state.is_in(selection.states)).then("state " + state)
    visits = visits.with_columns(med_state=pl.when(reason.is_null()).then(state), exam_left_out=reason)

    best[visits["med_state"].is_null()] = _STATELESS
    is_used = (rank == _STATELESS) | (rank == best[row])
    wide = np.full((len(names), visits.height), np.nan)
    wide[concept[is_used], row[is_used]] = value[is_used]
    columns, blank = dict(zip(names, wide, strict=True)), np.full(visits.height, np.nan)
    measures = pl.DataFrame({name: columns.get(name, blank) for name in selection.concepts}, nan_to_null=True)
    return visits.drop("has_dbs", "dbs_years").with_columns(measures).sort("participant_id", "years", "visit_id")


def of_cohorts(rows: pl.DataFrame, cohorts: Sequence[str]) -> pl.DataFrame:
    """The rows of these diagnostic groups. None means everybody."""
    return rows.filter(pl.col("cohort").is_in(cohorts)) if cohorts else rows


def _observations(cohort: Cohort, concepts: list[str], states: list[str]) -> list[NDArray[Any]]:
    """Each one's row of the visits, the places of its concept and of its state in these lists, and its value."""
    schema = pl.Schema({"visit": pl.UInt32(), "concept": pl.UInt16(), "med_state": STATE, "value": pl.Float64()})
    parts = (
        cohort.by_concept[name].select("visit", pl.lit(place).alias("concept"), "med_state", "value").cast(schema)
        for place, name in enumerate(concepts)
    )
    table = pl.concat([pl.LazyFrame(schema=schema), *parts]).collect(engine="in-memory")
    ranks = np.array([*map(states.index, MED_STATES), _STATELESS], np.uint8)
    rank = ranks[table["med_state"].to_physical().fill_null(_STATELESS).to_numpy()]
    return [table["visit"].to_numpy(), table["concept"].to_numpy(), rank, table["value"].to_numpy()]
