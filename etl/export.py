"""The warehouse as one table for analysis, with its data dictionary."""

from typing import Literal

import polars as pl

from nigra.errors import InputError
from nigra.etl import outcomes
from nigra.etl.load import load_cohort, mappings
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.selection import Selection
from nigra.schemas.tables import TABLES

_PERSON = ("source", "source_id", "cohort", "enrolled", "sex", "baseline_age", "education_years", "affected_side")
_MILESTONES = ("diagnosis_years", "treatment_start_years", "dbs_years", "died", "death_years")
_VISIT = ("visit_id", "label", "years", "due_years", "age", "ledd", "ledd_complete", "ledd_known")
_ADDED = {
    "held_out": "Whether the person is kept from every model's training",
    "synthetic": "Whether the data are synthetic",
    "med_state": "The state of the exam in this row; null if the visit has none in the chosen states",
}


def export(
    snapshot: Snapshot, state: Literal["off", "on", "unknown"], source: str | None = None, *, with_items: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row a visit, with the untreated exam or else the one in `state`, and a description of each column."""
    known = mappings(snapshot)
    if source and source not in known:
        raise InputError(f"There is no source called {source}; choose {' or '.join(known)}.")
    sources = [source] if source else list(known)
    concepts = snapshot.query("FROM concepts WHERE list_contains(?, source)", [sources])
    is_item = pl.Series(
        [
            known[name].dictionary[concept].sitting is not None
            for name, concept in concepts.select("source", "concept").rows()
        ]
    )
    concepts = concepts if with_items else concepts.filter(~is_item)
    for name in concepts.filter(pl.col("unit").n_unique().over("concept") > 1)["concept"]:
        raise InputError(f"The sources have {name} in different units; export them one at a time with --source.")
    concepts = concepts.unique("concept", keep="first", maintain_order=True)
    selection = Selection(concepts=tuple(concepts["concept"]), states=("untreated", state), after_dbs=True)
    table = pl.concat(_source_table(snapshot, name, selection) for name in sources)

    described = {
        name: column.description for each in ("visits", "participants") for name, column in TABLES[each].columns.items()
    }
    described |= _ADDED | outcomes.OUTCOMES
    fixed = [name for name in table.columns if name not in selection.concepts]
    dictionary = pl.DataFrame({"column": fixed, "description": [described[name] for name in fixed]})
    measured = concepts.select("description", "unit", "minimum", "maximum", "worse", column="concept")
    return table, pl.concat([dictionary, measured], how="diagonal")


def _source_table(snapshot: Snapshot, source: str, selection: Selection) -> pl.DataFrame:
    sides = snapshot.query("FROM holdout")
    cohort = load_cohort(snapshot, source, sides["participant_id"], {*selection.concepts, *outcomes.CONCEPTS})
    people = cohort.participants.select("participant_id", *_PERSON, *_MILESTONES).join(sides, "participant_id")
    return (
        people.with_columns(synthetic=snapshot.synthetic)
        .join(cohort.visits.select("participant_id", *_VISIT), "participant_id")
        .join(outcomes.clinical_outcomes(cohort), "visit_id")
        .join(visit_table(cohort, selection).select("visit_id", "med_state", *selection.concepts), "visit_id")
        .sort("participant_id", "years", "visit_id")
    )
