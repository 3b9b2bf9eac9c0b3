"""A trial planned on a workspace: which people, which exams and which models the planner is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from nigra.errors import InputError, UnsupportedDataError, suggestion
from nigra.etl.load import load_cohort, mappings
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.models.trial import Design, Plan, plan_trial
from nigra.models.trial.enrichment import Rule
from nigra.schemas.concept import Concept
from nigra.schemas.mapping import Mapping
from nigra.schemas.selection import Selection
from nigra.schemas.vocabulary import CohortName
from nigra.serving.registry import Registry
from nigra.serving.trial_stages import STAGES, with_stages
from nigra.workspace import Workspace

Medication = Literal["off", "on", "untreated"]
_USUAL_OUTCOMES = ("mds_updrs_total", "mds_updrs_3", "updrs_3")
_CONTEXT = ("age", "female", "ledd")


@dataclass(frozen=True)
class Question:
    """What a user asks. Whatever is None is chosen from the data."""

    design: Design
    outcome: str | None = None
    source: str | None = None
    cohort: CohortName = "patient"
    medication: Medication = "off"
    entry_years: float | None = None
    enrich: Sequence[str] | None = None
    adjust_for: Sequence[str] | None = None


@dataclass(frozen=True)
class Planned:
    plan: Plan
    outcome: str
    concept: Concept
    basis: list[str]  # whose visits it rests on, and which models
    synthetic: bool


def plan(workspace: Workspace, question: Question) -> Planned:
    """Size a trial from the current snapshot."""
    snapshot = Snapshot.current(workspace)
    mapping, outcome, ids, who = _people(snapshot, question)
    dictionary, concept = mapping.dictionary, mapping.dictionary[outcome]
    asked = [*(Rule.parse(text).column for text in question.enrich or ()), *(question.adjust_for or ())]
    choices = [*STAGES, *_CONTEXT, "baseline_age", *dictionary]
    for name in set(asked) - set(choices):
        raise InputError(
            f"There is no {name}{suggestion(name, choices)} at entry; name latent_time, state, age or a concept."
        )
    measures = list(dict.fromkeys([outcome, *(name for name, each in dictionary.items() if each.worse)]))
    selection = Selection(
        concepts=tuple(dict.fromkeys([*measures, *(name for name in asked if name in dictionary)])),
        states=tuple(dict.fromkeys(["untreated", question.medication])),
    )
    visits = visit_table(load_cohort(snapshot, mapping.source, ids, selection.concepts), selection)
    if is_untreated := question.medication == "untreated":
        visits = _before_treatment(visits, outcome)
    if not visits[outcome].count():
        raise UnsupportedDataError(
            f"No {outcome} of {mapping.source} is recorded as {' or '.join(selection.states)}; choose another "
            "--medication, or give the mapping a med_state or an assume_state."
        )
    wanted = [name for name in STAGES if name in asked or None in (question.enrich, question.adjust_for)]
    visits, about_stages = with_stages(Registry(workspace), snapshot, mapping.source, visits, wanted, asked)
    stages = [name for name in STAGES if name in visits.columns]
    found = plan_trial(
        visits,
        outcome,
        question.design,
        enrich=stages if question.enrich is None else question.enrich,
        adjust_for=question.adjust_for or [*measures, *_CONTEXT, *stages],
        worse=concept.worse,
        entry_years=question.entry_years,
        ends="treated_from" if is_untreated else None,
    )
    later = "" if question.entry_years is None else f" from year {question.entry_years:g} on"
    basis = [
        f"The cohort is the {who} of {mapping.source}. Each enters at their first {outcome}{later}.",
        *_about_treatment(visits, outcome, concept, question),
        *about_stages,
    ]
    return Planned(found, outcome, concept, basis, snapshot.synthetic)


def _people(snapshot: Snapshot, question: Question) -> tuple[Mapping, str, pl.Series, str]:
    """The source, the outcome, the people and what to call them. PPMI comes first, then the most repeated values."""
    sources, outcome = mappings(snapshot), question.outcome
    if question.source is not None:
        if question.source not in sources:
            raise InputError(f"There is no source called {question.source}; choose {' or '.join(sources)}.")
        sources = {question.source: sources[question.source]}
    known = {name: concept for mapping in sources.values() for name, concept in mapping.dictionary.items()}
    if outcome is not None and outcome not in known:
        raise InputError(f"There is no outcome called {outcome}{suggestion(outcome, known)}; name a concept.")
    wanted = [outcome] if outcome else [name for name, concept in known.items() if concept.worse]
    # A source that records nobody's diagnosis is used whole.
    people = """SELECT participant_id, source, cohort FROM participants WHERE enrolled IS NOT false
        QUALIFY cohort = $cohort OR count(cohort) OVER (PARTITION BY source) = 0"""
    counts = snapshot.query(
        f"""SELECT source, concept, count(DISTINCT visit_id) - count(DISTINCT participant_id) AS repeats
        FROM observations JOIN ({people}) USING (participant_id)
        WHERE concept IN (SELECT unnest($wanted::VARCHAR[])) GROUP BY ALL ORDER BY ALL""",
        {"cohort": question.cohort, "wanted": wanted},
    ).filter(pl.col("source").is_in(list(sources)))
    if counts.is_empty():
        raise UnsupportedDataError(
            f"No {question.cohort} of {' or '.join(sources)} has {outcome or 'an outcome that is known to worsen'}; "
            "choose another --outcome, --cohort or --source."
        )
    preferences = [pl.col("repeats") > 0, *(pl.col("concept") == name for name in _USUAL_OUTCOMES)]
    source, outcome, _ = counts.sort(
        *preferences, pl.col("source") == "ppmi", "repeats", descending=True, maintain_order=True
    ).row(0)
    chosen = snapshot.query(people, {"cohort": question.cohort}).filter(source=source)
    who = f"enrolled {question.cohort} group" if chosen["cohort"].count() else "people (no diagnosis is recorded)"
    return sources[source], str(outcome), chosen["participant_id"], who


def _before_treatment(visits: pl.DataFrame, outcome: str) -> pl.DataFrame:
    """With the outcome only where a visit is known to be untreated, and `treated_from`.

    A start that is not recorded is put halfway between the last untreated visit and the first treated one.
    """
    years, is_untreated = pl.col("years"), (pl.col("ledd") == 0) | (pl.col("med_state") == "untreated")
    first = years.filter(_is_treated()).min()
    halfway = (first + years.filter(is_untreated, years < first).max().fill_null(first - 1)) / 2
    return visits.with_columns(
        pl.when(is_untreated).then(outcome),
        treated_from=pl.coalesce("treatment_start_years", halfway.over("participant_id")),
    )


def _is_treated() -> pl.Expr:
    left_out = pl.col("exam_left_out").is_in(["state off", "state on", "after DBS"])
    return ((pl.col("ledd_known") > 0) | pl.col("med_state").is_in(["off", "on"]) | left_out).fill_null(False)


def _about_treatment(visits: pl.DataFrame, outcome: str, concept: Concept, question: Question) -> list[str]:
    if question.medication == "untreated":
        return ["Only untreated visits count: a person leaves the analysis when their treatment starts."]
    is_measured = pl.col(outcome).is_not_null()
    is_measured &= True if question.entry_years is None else pl.col("years") >= question.entry_years
    since = pl.col("years") - pl.col("years").filter(is_measured).min()
    people = (
        visits.filter(is_measured.any().over("participant_id"))
        .group_by("participant_id")
        .agg(
            at_entry=_is_treated().filter(since <= 0).any(),
            by_end=_is_treated().filter(since <= question.design.years).any(),
        )
    )
    at_entry, by_end = people.select(pl.col("at_entry", "by_end").mean()).row(0)
    exams = f"Untreated and {question.medication.upper()} exams count, up to any DBS." if concept.in_state else None
    treated = (
        f"{at_entry:.0%} were on symptomatic treatment at entry and {by_end:.0%} by the trial's end, so the slope is "
        "that under usual care."
    )
    return [text for text in (exams, by_end and treated) if text]
