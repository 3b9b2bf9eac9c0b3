"""What the warehouse knows of people, as rows that their new visits can join."""

import polars as pl

from nigra.etl.harmonise.precedence import Precedence
from nigra.etl.harmonise.visits import schedule_of
from nigra.etl.ledd.log import is_dose_bearing
from nigra.etl.tables import Cohort

WAREHOUSE = "(warehouse)"  # stands in the place of a file's name
_PLACE = {"file": pl.lit(WAREHOUSE), "line": pl.lit(0, pl.Int64), "precedence": pl.lit(Precedence.HISTORY, pl.Int8)}


def as_rows(history: Cohort) -> list[pl.DataFrame]:
    """`history` as frames like those that are read from files, but of the lowest precedence."""
    mapping = history.mapping
    ids = history.participants.select("participant_id", "source_id", "baseline_time")

    def on_clock(years: str) -> pl.Expr:
        return (pl.col("baseline_time") + pl.col(years) * mapping.ticks_per_year).round(8)

    # Someone with no dates at all was given the baseline 0, which must not meet the real dates of new visits.
    is_on_clock = (pl.col("baseline_time") != 0) | (mapping.time_unit != "date")
    people = history.participants.select(
        *("source_id", "cohort", "enrolled", "sex", "baseline_age", "education_years", "low_education"),
        baseline=pl.when(is_on_clock).then("baseline_time"),
        treatment_start=on_clock("treatment_start_years"),
        dbs=on_clock("dbs_years"),
    )
    visits = history.visits.join(ids, "participant_id")
    key = ["source_id", "label" if schedule_of(mapping) else "time"]
    frames = [people, visits.select("source_id", "label", "ledd", "ledd_known", time=pl.when(is_on_clock).then("time"))]
    observed = history.observed().join(visits.select("visit_id", *key), "visit_id")
    if observed.height:
        frames.append(observed.pivot("concept", index=[*key, "med_state"], values="value"))
    return [frame.with_columns(**_PLACE) for frame in frames]


def unrepeated(history: Cohort, medications: pl.DataFrame) -> pl.DataFrame:
    """The stored prescriptions that `medications` do not repeat, as unknown drugs: each may have ended since."""
    same = ["source_id", "drug", "form", "start"]
    stored = history.medications.join(history.participants.select("participant_id", "source_id"), "participant_id")
    stored, new = (
        rows.filter(is_dose_bearing).sort("stop").with_columns(nth=pl.int_range(pl.len()).over(same))
        for rows in (stored, medications)
    )
    return stored.join(new, [*same, "nth"], how="anti", nulls_equal=True).select("source_id", "start", "stop", **_PLACE)
