"""The one harmoniser, which serves both training and scoring."""

import polars as pl

from nigra.etl.harmonise.drug_lists import as_periods
from nigra.etl.harmonise.history import WAREHOUSE, as_rows, unrepeated
from nigra.etl.harmonise.measures import observations
from nigra.etl.harmonise.people import people
from nigra.etl.harmonise.treatment import doses, milestones, with_assumed_state, with_states
from nigra.etl.harmonise.validation import validated
from nigra.etl.harmonise.visits import align, label_rows, participant_id, years_since_baseline
from nigra.etl.ledd.log import UNRELATED, read_prescriptions
from nigra.etl.read.extract import Extract
from nigra.etl.tables import Cohort, Harmonised
from nigra.schemas.mapping import Mapping


def harmonise(extract: Extract, scheme: str, history: Cohort | None = None) -> Harmonised:
    """The warehouse's tables for one source, with `history` joined to the people who are in both."""
    mapping, findings = extract.mapping, extract.findings
    read = (frame.lazy().collect() for frame in extract.frames)
    frames = [with_assumed_state(part, mapping) for frame in read for part in label_rows(frame, mapping, findings)]
    if history:
        frames += as_rows(history)
    visits, frames = align(frames, mapping, findings)
    frames = as_periods(frames, findings)
    medications = read_prescriptions([frame for frame in frames if "start" in frame.columns], scheme, findings)
    if history:
        unknown = read_prescriptions([unrepeated(history, medications)], scheme, findings)
        medications = pl.concat([medications, unknown], how="diagonal_relaxed")
    visits = doses(visits, frames, medications, mapping, findings)
    participants = milestones(people(frames, visits, mapping, findings), visits, frames, mapping)
    participants = participants.with_columns(source=pl.lit(mapping.source), participant_id=participant_id(mapping))
    facts = participants.select("source_id", "baseline_age", "low_education", is_patient=pl.col("cohort") == "patient")
    visits = visits.join(facts, "source_id", maintain_order="left")
    visits = visits.with_columns(age=pl.col("baseline_age") + pl.col("years"))
    frames = [with_states(frame, visits, mapping, findings) for frame in frames]
    observed = observations(frames, visits, mapping.dictionary, findings)
    found = findings.frame().filter(pl.col("file") != WAREHOUSE).with_columns(source=pl.lit(mapping.source))
    # A row that lists several drugs is used if any of them is.
    is_used = pl.struct("file", "line").is_in(medications.select(pl.struct("file", "line")).to_series().implode())
    found = found.with_columns(rows=pl.when(is_used, code=UNRELATED.code).then(0).otherwise("rows"))
    return Harmonised(
        mapping=mapping,
        participants=validated(participants, "participants"),
        visits=validated(visits, "visits"),
        by_concept=observed,
        medications=validated(_on_years(medications, participants, mapping), "medications"),
        findings=validated(found, "findings"),
        files=account(extract, found),
        synthetic=extract.synthetic,
        scheme=scheme,
        mismatched=participants.filter("mismatched")["participant_id"].to_list(),
    )


def _on_years(medications: pl.DataFrame, participants: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    owners = participants.select("source_id", "participant_id", "baseline_time")
    years = {
        f"{end}_years": pl.when(pl.col(end).is_finite()).then(years_since_baseline(pl.col(end), mapping))
        for end in ("start", "stop")
    }
    return medications.join(owners, "source_id").with_columns(**years).sort("source_id", "start", "file", "line")


def account(extract: Extract, found: pl.DataFrame) -> pl.DataFrame:
    """For each file, rows read = used + rejected + ignored."""
    files = pl.DataFrame(
        [(extract.mapping.source, name, *details) for name, details in sorted(extract.files.items())],
        schema=["source", "file", "sha256", "rows_read"],
        orient="row",
    )
    unused = {
        f"rows_{kind}": pl.col("rows").filter(pl.col("severity") == kind).sum() for kind in ("rejected", "ignored")
    }
    files = files.join(found.group_by("file").agg(**unused), "file", how="left", maintain_order="left").fill_null(0)
    return validated(files.with_columns(rows_used=pl.col("rows_read") - pl.sum_horizontal(*unused)), "files")
