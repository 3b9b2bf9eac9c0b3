"""Harmonised visits joined to what the warehouse knows of their people."""

import polars as pl

from nigra.etl.harmonise.people import AGE_TOLERANCE
from nigra.etl.load import load_cohort
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Cohort
from nigra.models.panel import KEYS
from nigra.serving.bundle import Bundle
from nigra.serving.scoring.lineup import ASKED, CAUTION, REFUSAL, Lineup
from nigra.serving.scoring.stored import NOT_JOINED, misfit, sources_of
from nigra.serving.vetting import TEXTS, as_female, coded

_SAME_VISIT = 0.01  # years: more than rounding a time to two decimals can move it
_FACTS = ("cohort", "female", "baseline_age", "treatment_start_years", "dbs_years")


def known_people(lineup: Lineup, snapshot: Snapshot, ids: pl.Series) -> list[tuple[Cohort, str]]:
    """Those of `ids` that each source has, with its LEDD scheme. A stored id begins with the name of a source."""
    sources, ids = sources_of(snapshot), ids.unique().drop_nulls()
    prefixes = set(ids.str.extract("^([^:]*):").unique())
    cohorts = [
        (load_cohort(snapshot, name, ids, lineup.concepts), sources.schemes[name])
        for name, mapping in sources.mappings.items()
        if prefixes & {name, *mapping.same_people.values()}
    ]
    return [(cohort, scheme) for cohort, scheme in cohorts if cohort.participants.height]


def with_history(bundle: Bundle, sent: pl.DataFrame, cohorts: list[tuple[Cohort, str]]) -> pl.DataFrame:
    """The table that `bundle` reads: the rows that were `sent`, then their people's other stored visits."""
    if not cohorts:
        return sent
    selection = bundle.card.selection
    stored = pl.concat(
        visit_table(cohort, selection)
        .join(cohort.participants.select("participant_id", "dbs_years"), "participant_id")
        .with_columns(pl.lit(misfit(bundle.card, cohort.mapping, scheme), pl.String).alias(REFUSAL))
        for cohort, scheme in cohorts
    ).drop("visit_id", "label")
    numeric = ["years", *bundle.inputs]
    blank = pl.DataFrame(schema=dict.fromkeys(numeric, pl.Float64) | dict.fromkeys([*TEXTS, CAUTION], pl.String))
    sent = sent.select(name for name in sent.columns if name in (ASKED, "participant_id", *blank.columns))
    sent = pl.concat([sent, blank], how="diagonal_relaxed").fill_nan(None)
    sent = sent.with_columns(coded(sent[role], role) for role in ("cohort", "sex", "med_state"))

    people = stored.group_by("participant_id").agg(pl.col(*_FACTS, REFUSAL).first())
    theirs = sent.select("participant_id").join(people, "participant_id", how="left", maintain_order="left")
    female = pl.coalesce("female", as_female(sent["sex"]))
    age = pl.coalesce("baseline_age", pl.col("age") - pl.col("years"))
    is_far = age.is_finite() & ((age - theirs["baseline_age"]).abs() > AGE_TOLERANCE)
    signs = sent.select("participant_id", differs=(female == 1 - theirs["female"]) | is_far)
    is_other = signs.select(pl.col("differs").any().over("participant_id")).to_series()
    theirs = theirs.select(pl.when(~is_other).then(pl.all()).name.keep())
    stored = stored.join(sent.filter(is_other), "participant_id", how="anti")
    caution = pl.concat_str(CAUTION, pl.lit(NOT_JOINED), separator="; ", ignore_nulls=True)
    sent = sent.with_columns(
        *(pl.coalesce(name, theirs[name]) for name in _FACTS),
        theirs[REFUSAL],
        pl.when(is_other).then(caution).otherwise(CAUTION).alias(CAUTION),
        age=pl.coalesce("age", theirs["baseline_age"] + pl.col("years")),
    )
    return _merged(bundle, sent, stored)


def _merged(bundle: Bundle, sent: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Rows that were sent take the place of the stored visits at their time. A lone one keeps what it leaves blank."""
    times = sent.filter(pl.col("years").is_finite()).group_by(KEYS).agg(pl.col(ASKED).first(), num_sent=pl.len())
    stored = stored.sort("years", maintain_order=True).join_asof(
        times.sort("years"),
        on="years",
        by="participant_id",
        strategy="nearest",
        tolerance=_SAME_VISIT,
        check_sortedness=False,
    )
    if (replaced := stored.filter(num_sent=1)).height:
        sent = _filled(bundle, sent, replaced)
    return pl.concat([sent, stored.filter(pl.col(ASKED).is_null()).drop("num_sent")], how="diagonal_relaxed")


def _filled(bundle: Bundle, sent: pl.DataFrame, replaced: pl.DataFrame) -> pl.DataFrame:
    """`sent` with its blanks filled from the visits that it replaces. Exams in two states are never pieced together."""
    exams, others = ["med_state", *bundle.examined], ["ledd_known", *bundle.card.selection.concepts]
    replaced = replaced.group_by(ASKED).agg(pl.col("ledd", "med_state", *others).first(ignore_nulls=True))
    before = sent.select(ASKED).join(replaced, ASKED, how="left", maintain_order="left")
    state, is_treated = sent["med_state"], sent["med_state"].is_in(["on", "off"]).fill_null(False)
    is_same = state.is_null() | (state == before["med_state"]).fill_null(False)
    # An ON or OFF exam that this model does not use leaves a stored one in the other state, but not an untreated one.
    is_unused = state.is_in({"on", "off"} - set(bundle.card.selection.states)).fill_null(False)
    keeps_exam = is_unused & before["med_state"].is_in(["on", "off"]).fill_null(False)

    def exam(name: str) -> pl.Expr:
        filled = pl.coalesce(name, pl.when(is_same).then(before[name]))
        return pl.when(keeps_exam).then(before[name]).otherwise(filled).alias(name)

    return sent.with_columns(
        *map(exam, exams),
        *(pl.coalesce(name, before[name]) for name in others if name not in exams),
        ledd=pl.coalesce("ledd", pl.when(~is_treated | (before["ledd"] > 0)).then(before["ledd"])),
    )
