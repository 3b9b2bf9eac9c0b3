"""One row a person, from whatever any file says of them."""

from collections.abc import Sequence

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import Precedence, gather, settled
from nigra.etl.harmonise.visits import years_since_baseline
from nigra.schemas.mapping import Mapping

AGE_DISAGREES = Finding("doubtful", "age_disagrees", "over 18 months from the age that the person's other records give")
IMPOSSIBLE_AGE = Finding("rejected", "impossible_age", "gives an age at baseline below 0 or above 120")
SIMILAR_ID = Finding(
    "doubtful", "similar_id", "its id differs from another only in case, spacing or leading zeros; kept apart"
)

_FACTS = (
    *("cohort", "enrolled", "sex", "education_years", "low_education", "affected_side"),
    *("diagnosis", "treatment_start", "dbs"),
)
AGE_TOLERANCE = 1.5  # ages are often given in whole years


def first_rows(frames: Sequence[pl.DataFrame | pl.LazyFrame], findings: Findings) -> pl.DataFrame:
    """Each `source_id` with a file and line that has it. Ids that look alike are reported."""
    firsts = (
        frame.lazy().select("source_id", "file", "line").unique("source_id", keep="first").collect()
        for frame in frames
        if "is_guess" not in frame.collect_schema()
    )
    found = gather(firsts, "source_id").group_by("source_id").agg(pl.col("file", "line").first())
    plain_id = pl.col("source_id").str.to_lowercase().str.replace_all(r"[\s.]", "").str.strip_chars_start("0")
    findings.add(SIMILAR_ID, found.filter(plain_id.is_duplicated()))
    return found


def people(frames: list[pl.DataFrame], visits: pl.DataFrame, mapping: Mapping, findings: Findings) -> pl.DataFrame:
    """The facts of each person. `mismatched` marks those whose new rows contradict their history."""
    found = first_rows(frames, findings)
    table = found.select("source_id").join(
        visits.select("source_id", "baseline_time").unique(), "source_id", how="left"
    )
    for fact in _FACTS:
        table = table.join(
            settled(frames, fact, "source_id", findings).select("source_id", fact), "source_id", how="left"
        )

    table = table.join(_deaths(frames), "source_id", how="left").with_columns(
        low_education=pl.coalesce(pl.col("education_years") <= 12, "low_education"),
        diagnosis_years=years_since_baseline(pl.col("diagnosis"), mapping),
        death_years=years_since_baseline(pl.col("death"), mapping),
    )

    ages = _baseline_ages(frames, visits, table, mapping, findings)
    age = pl.col("baseline_age")
    is_far = (age - age.first().over("source_id")).abs() > AGE_TOLERANCE
    findings.add(AGE_DISAGREES, ages.filter(is_far))
    table = table.join(ages.group_by("source_id").agg(age.first()), "source_id", how="left")

    is_stored = pl.col("precedence") == Precedence.HISTORY
    sexes = gather(frames, "sex", "source_id")
    other_sex = sexes.filter((pl.col("sex") != pl.col("sex").filter(is_stored).first()).over("source_id"))
    other_age = ages.filter(((age - age.filter(is_stored).first()).abs() > AGE_TOLERANCE).over("source_id"))
    mismatched = pl.concat([other_sex["source_id"], other_age["source_id"]])
    return table.with_columns(mismatched=pl.col("source_id").is_in(mismatched.implode())).sort("source_id")


def _deaths(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Any record of a death counts. Beside `died`, a date is of the death only where that says yes."""
    marked = (
        frame if "died" in frame.columns else frame.with_columns(died=pl.col("death").is_not_null())
        for frame in frames
        if {"died", "death"} & set(frame.columns)
    )
    records = gather(marked, "died", "source_id", "death")
    return records.group_by("source_id").agg(pl.col("died").any(), pl.col("death").filter("died").min())


def _baseline_ages(
    frames: list[pl.DataFrame], visits: pl.DataFrame, table: pl.DataFrame, mapping: Mapping, findings: Findings
) -> pl.DataFrame:
    """Every statement of a person's age at baseline, best first: as stored, as given, by birth, by a visit's age."""
    given = gather(frames, "baseline_age", "source_id")
    is_stored = pl.col("precedence") == Precedence.HISTORY
    stored = given.filter(is_stored)
    stated = settled([given.filter(~is_stored)], "baseline_age", "source_id", findings)
    born = settled(frames, "birth", "source_id", findings).join(table.select("source_id", "baseline_time"), "source_id")
    born = born.with_columns(baseline_age=(pl.col("baseline_time") - pl.col("birth")) / mapping.ticks_per_year)
    seen = (
        gather(frames, "age", "source_id", "visit")
        .join(visits.select("visit", "years"), "visit")
        .sort("years", "precedence", "age", descending=[False, True, False])
        .with_columns(baseline_age=pl.col("age") - pl.col("years"))
    )
    ages = pl.concat(part.select(given.columns) for part in (stored, stated, born, seen)).drop_nulls("baseline_age")
    is_possible = pl.col("baseline_age").is_between(0, 120)
    findings.add(IMPOSSIBLE_AGE, ages.filter(~is_possible))
    return ages.filter(is_possible)
