"""A cohort as the table that a model reads: one row a visit, with one exam's scores."""

import polars as pl

from nigra.etl.tables import Cohort
from nigra.schemas.selection import Selection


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
        .join(people, "participant_id")
        .with_columns(
            has_dbs=has_dbs,
            ledd=pl.when(~has_dbs).then("ledd"),
            ledd_known=pl.when(has_dbs).then(0.0).otherwise("ledd_known"),
        )
    )
    observed = cohort.observed(selection.concepts)
    exams = _exams(observed, visits, selection)
    used = observed.join(exams.select("visit_id", chosen="med_state"), "visit_id", how="left").filter(
        pl.col("med_state").is_null() | (pl.col("med_state") == pl.col("chosen"))
    )
    wide = used.pivot("concept", on_columns=list(selection.concepts), index="visit_id", values="value")
    table = visits.join(exams, "visit_id", how="left").join(wide, "visit_id", how="left")
    return table.drop("has_dbs", "dbs_years").sort("participant_id", "years", "visit_id")


def _exams(observed: pl.DataFrame, visits: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    """For each visit with an exam, the state that is taken, or why none is."""
    state = pl.col("med_state")
    rank = state.replace_strict(list(selection.states), list(range(len(selection.states))), default=None)
    exams = observed.drop_nulls("med_state").select("visit_id", "med_state").unique().with_columns(rank=rank)
    best = exams.sort("rank", "med_state", nulls_last=True).unique("visit_id", keep="first")
    reason = pl.when("has_dbs").then(pl.lit("after DBS")).when(pl.col("rank").is_null()).then("state " + state)
    return best.join(visits.select("visit_id", "has_dbs"), "visit_id").select(
        "visit_id", med_state=pl.when(reason.is_null()).then(state), exam_left_out=reason
    )
