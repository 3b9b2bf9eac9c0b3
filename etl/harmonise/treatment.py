"""Each visit's dose, each exam's medication state, and when treatment began.

Exams and prescriptions each say something of treatment, and either may be absent. A dose is 0 only where one of them
shows no treatment, and what is said of a visit never depends on a later one.
"""

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import Precedence, gather, settled, winners
from nigra.etl.harmonise.visits import years_since_baseline
from nigra.etl.ledd.log import is_dose_bearing, ledd_at
from nigra.schemas.mapping import Mapping
from nigra.schemas.vocabulary import UNCLEAR_STATE

NO_DOSE = Finding("doubtful", "treated_without_dose", "examined on treatment, but no dose is recorded: LEDD is unknown")
NOT_UNTREATED = Finding("doubtful", "untreated_with_dose", "called untreated while on a dose, so the state is unknown")
OVERRULED = Finding("ignored", "exam_overruled", "the visit's own exam contradicts this one's state, and is used")
INFERRED = Finding("repaired", "state_inferred", "has no state, but no drug was being taken, so it is untreated")
NO_STATE = Finding(
    "doubtful", "no_state", "has no medication state, so models leave it out; the mapping's assume_state can give one"
)
UNKNOWN_STATE = Finding("doubtful", "no_state", "its medication state is unknown, so models leave it out")


def doses(
    visits: pl.DataFrame, frames: list[pl.DataFrame], medications: pl.DataFrame, mapping: Mapping, findings: Findings
) -> pl.DataFrame:
    """`visits` with the LEDD columns, `is_untreated`, `is_on_drug` and `said_treated` (null if nothing was said)."""
    has_log = any(table.start for table in mapping.tables) and any("drug" in frame.columns for frame in frames)
    visits = _evidence(visits, frames, medications, mapping, findings, has_log=has_log)
    # An unreadable dose is NaN, which polars puts above 0: it gives no dose, and leaves treatment possible.
    stated, examined_treated = pl.col("stated"), pl.col("examined_treated")
    has_no_drug = pl.col("ledd_known").is_null()
    lists_a_dose = pl.col("is_listed") & (pl.col("ledd_known") > 0)
    says_none = (stated == 0) | (pl.col("is_listed") & has_no_drug)
    # So does a state that is unclear, unless the visit's own dose or list says that there is none.
    visits = visits.with_columns(
        examined_treated=examined_treated & ~(pl.col("is_unclear") & says_none).fill_null(False)
    )
    visits = visits.with_columns(
        is_on_drug=(pl.col("is_ongoing") | (stated.fill_nan(None) > 0) | lists_a_dose).fill_null(False),
        is_newly_treated=(examined_treated & (pl.col("exam_precedence") > Precedence.HISTORY)).fill_null(False),
        said_treated=pl.coalesce(pl.when(stated > 0).then(True), examined_treated, pl.when(says_none).then(False)),
    )
    last_said = pl.col("said_treated").forward_fill().over("source_id").fill_null(not mapping.complete_medication_log)
    is_before_drugs = pl.col("first_start").is_null() | (pl.col("time") < pl.col("first_start"))
    visits = visits.with_columns(
        is_untreated=pl.coalesce(
            ~(pl.col("said_treated") | pl.col("is_on_drug")),
            is_before_drugs & ~last_said & has_no_drug & has_log,
            False,
        )
    )
    stored = pl.when((pl.col("stored") > 0) | ~pl.col("is_newly_treated")).then("stored")
    from_log = pl.when("ledd_complete").then("ledd_known")
    visits = visits.with_columns(
        ledd=pl.coalesce(
            pl.when(stated > 0).then(stated.fill_nan(None)), pl.when("is_untreated").then(0.0), from_log, stored
        )
    )
    is_undosed = pl.col("ledd").is_null() & has_no_drug & (says_none | has_log)
    findings.add(NO_DOSE, visits.filter(examined_treated, ~pl.col("is_unclear"), is_undosed))
    return visits.with_columns(
        ledd_complete=pl.col("ledd").is_not_null(),
        ledd_known=pl.coalesce("ledd", pl.max_horizontal("ledd_known", "stored_known"), 0.0),
    )


def _evidence(
    visits: pl.DataFrame,
    frames: list[pl.DataFrame],
    medications: pl.DataFrame,
    mapping: Mapping,
    findings: Findings,
    *,
    has_log: bool,
) -> pl.DataFrame:
    """`visits` beside everything that the exams, the stated doses, the drugs and the history say of them."""
    given = gather(frames, "ledd", "visit")
    stated, in_gaps = (
        settled([given.filter(precedence=precedence)], "ledd", "visit", findings)
        for precedence in (Precedence.OWN, Precedence.FOLDED)
    )
    exams = winners(gather(frames, "med_state", "visit"), ["visit"]).group_by("visit")
    state = pl.col("med_state")
    parts = [
        ledd_at(visits, medications, findings, is_complete=mapping.complete_medication_log),
        stated.select("visit", stated="ledd"),
        in_gaps.select("visit", in_gaps="ledd"),
        exams.agg(
            examined_treated=(state != "untreated").any(),
            is_unclear=(state.filter(state != "untreated") == UNCLEAR_STATE).all(),
            exam_precedence=pl.max("precedence"),
        ),
        gather(frames, "is_listed", "visit").select("visit").unique().with_columns(is_listed=True),
        _stored_doses(frames),
    ]
    for part in parts:
        visits = visits.join(part, "visit", how="left", maintain_order="left")
    # A dose that only fills gaps yields to a log that gives one, or that an untreated exam bears out.
    is_settled = (pl.col("ledd_complete") | ~pl.col("examined_treated")).fill_null(False) & has_log
    visits = visits.with_columns(stated=pl.coalesce("stated", pl.when(~is_settled).then("in_gaps")))
    first_start = medications.filter(is_dose_bearing).group_by("source_id").agg(first_start=pl.col("start").min())
    return visits.join(first_start, "source_id", how="left", maintain_order="left")


def _stored_doses(frames: list[pl.DataFrame]) -> pl.DataFrame:
    schema = pl.Schema({"visit": pl.UInt32(), "stored": pl.Float64(), "stored_known": pl.Float64()})
    parts = (
        frame.select("visit", stored="ledd", stored_known="ledd_known")
        for frame in frames
        if "ledd_known" in frame.columns
    )
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def with_states(frame: pl.DataFrame, visits: pl.DataFrame, mapping: Mapping, findings: Findings) -> pl.DataFrame:
    """`frame` with a state on every row: the stated or assumed one, else untreated if the dose shows that."""
    frame = frame.with_columns(pl.col("^med_state$").replace(UNCLEAR_STATE, "unknown"))
    if (is_exam := _is_exam(frame, mapping)) is None:
        return frame
    stated = pl.col("med_state") if "med_state" in frame.columns else pl.lit(None, pl.String)
    frame = frame.join(
        visits.select("visit", "is_untreated", "is_on_drug", "examined_treated", "exam_precedence"), "visit"
    )
    # An exam of lower precedence cannot stand beside one that puts the visit on the other side of treatment.
    is_overruled = (pl.col("precedence") < pl.col("exam_precedence")) & (
        ((stated != "untreated") != pl.col("examined_treated")) | (stated == "unknown")
    )
    findings.add(OVERRULED, frame.filter(is_exam, is_overruled))
    frame = frame.with_columns(
        pl.when(is_overruled).then(None).otherwise(name).alias(name) for name in _examined(frame, mapping)
    )
    findings.add(INFERRED, frame.filter(is_exam, stated.is_null(), "is_untreated"))
    frame = frame.with_columns(med_state=pl.coalesce(stated, pl.when("is_untreated").then(pl.lit("untreated"))))
    state = pl.col("med_state")
    is_contradicted = (state == "untreated") & pl.col("is_on_drug")
    findings.add(NOT_UNTREATED, frame.filter(is_exam, is_contradicted))
    findings.add(NO_STATE, frame.filter(is_exam, state.is_null()))
    findings.add(UNKNOWN_STATE, frame.filter(is_exam, state == "unknown"))
    return frame.with_columns(med_state=pl.when(~is_contradicted).then(state).fill_null("unknown"))


def with_assumed_state(frame: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """`frame` with the mapping's assumed state on the exams that state none."""
    if (is_exam := _is_exam(frame, mapping)) is None or not mapping.assume_state:
        return frame
    stated = ["med_state"] if "med_state" in frame.columns else []
    return frame.with_columns(med_state=pl.coalesce(*stated, pl.when(is_exam).then(pl.lit(mapping.assume_state))))


def _examined(frame: pl.DataFrame, mapping: Mapping) -> list[str]:
    return [name for name in frame.columns if name in mapping.dictionary and mapping.dictionary[name].in_state]


def _is_exam(frame: pl.DataFrame, mapping: Mapping) -> pl.Expr | None:
    examined = _examined(frame, mapping)
    return pl.any_horizontal(pl.col(examined).is_not_null()) if examined else None


def milestones(
    people: pl.DataFrame, visits: pl.DataFrame, frames: list[pl.DataFrame], mapping: Mapping
) -> pl.DataFrame:
    """`people` with `treatment_start_years` and `dbs_years`.

    The first prescription is the start of treatment only for someone last seen untreated or, if never seen before
    it, in a complete log. Otherwise they may have been treated elsewhere.
    """
    time, said_treated, first_start = pl.col("time"), pl.col("said_treated"), pl.col("first_start")
    is_before = pl.when(said_treated).then(time < first_start).otherwise(time <= first_start)
    was_treated = said_treated.filter(is_before).drop_nulls().last().fill_null(not mapping.complete_medication_log)
    with_dbs = gather(frames, "has_dbs", "visit").filter("has_dbs")["visit"].implode()
    seen = visits.group_by("source_id").agg(
        logged_start=pl.when(
            ~was_treated, first_start.first().is_finite(), any(table.start for table in mapping.tables)
        ).then(first_start.first()),
        first_dbs_years=pl.col("years").filter(pl.col("visit").is_in(with_dbs)).min(),
    )
    return people.join(seen, "source_id", how="left", maintain_order="left").with_columns(
        treatment_start_years=years_since_baseline(pl.coalesce("treatment_start", "logged_start"), mapping),
        dbs_years=pl.min_horizontal(years_since_baseline(pl.col("dbs"), mapping), "first_dbs_years"),
    )
