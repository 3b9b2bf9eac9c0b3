"""From a snapshot to a registered model: choose the source, select its visits, fit and log."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import polars as pl
from pydantic import ValidationError

from nigra.errors import InputError, NigraError, UnsupportedDataError, explain, suggestion
from nigra.etl.load import load_cohort, mappings, training_ids
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.bundle import Bundle, Card
from nigra.serving.families import TITLES, Family
from nigra.serving.recipes import RECIPES, preference
from nigra.serving.recipes.parts import COVARIATES, Inventory, Recipe
from nigra.serving.registry import Registry, Version
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

_FEWEST_PEOPLE = 10  # with a measure, for it to be used by default


@dataclass(frozen=True)
class Fitted:
    bundle: Bundle
    metrics: dict[str, float]


def train(workspace: Workspace, families: Sequence[Family], overrides: dict[str, Any]) -> dict[Version, bool]:
    """Fit and register each model, and tell which converged. Of several, any that lacks data is skipped."""
    snapshot, registry = Snapshot.current(workspace), Registry(workspace)
    outcomes = {}
    for family in families:
        try:
            fitted = fit(snapshot, family, workspace.settings.train.get(family, {}) | overrides)
        except UnsupportedDataError as refusal:
            if len(families) == 1:
                raise
            log.info("Skipped %s. %s", family, refusal)
            continue
        version, model = registry.register(fitted.bundle, fitted.metrics), fitted.bundle.model
        outcomes[version] = model.converged_
        log.info("  %s", model.convergence_)
        log.info(
            "  Registered %s%s after %.0f s.", version, " as champion" * model.converged_, fitted.metrics["fit_seconds"]
        )
    if not outcomes:
        raise UnsupportedDataError("The data supports none of the models, for the reasons above.")
    return outcomes


def fit(snapshot: Snapshot, family: Family, settings: dict[str, Any]) -> Fitted:
    """Fit one model on the people who are not held out. `settings` override its recipe and may name a `source`."""
    settings, sources = dict(settings), mappings(snapshot)
    if (name := settings.pop("source", None)) is not None:
        if name not in sources:
            raise InputError(f"There is no source called {name}; choose {' or '.join(sources)}.")
        sources = {name: sources[name]}
    inventories = [_inventory(snapshot, mapping) for mapping in sources.values()]
    refusals = []
    for has in sorted(inventories, key=lambda has: preference(family, has), reverse=True):
        try:
            return _fit(snapshot, family, _recipe(family, has, settings), has.mapping)
        except UnsupportedDataError as refusal:
            refusals.append(refusal)
            if len(inventories) > 1:
                log.info("%s cannot be trained on %s. %s", TITLES[family], has.mapping.source, refusal)
    raise refusals[0]


def _inventory(snapshot: Snapshot, mapping: Mapping) -> Inventory:
    with snapshot.open() as connection:
        connection.register("wanted", training_ids(snapshot, mapping.source).to_frame())

        def theirs(table: str, columns: str, rest: str = "") -> pl.DataFrame:
            query = f"SELECT {columns} FROM {table} SEMI JOIN wanted USING (participant_id) {rest}"
            return pl.DataFrame(connection.sql(query))

        people = theirs("participants", "cohort, baseline_age, sex AS female, treatment_start_years")
        varying = (
            f"GROUP BY concept HAVING min(value) < max(value) AND count(DISTINCT participant_id) >= {_FEWEST_PEOPLE}"
        )
        concepts = theirs("observations", "concept", varying)["concept"]
        has_doses = bool(theirs("visits", "bool_or(ledd > 0)").item())
    return Inventory(
        mapping=mapping,
        num_people=people.height,
        concepts=frozenset(concepts),
        covariates=frozenset(
            name
            for name in COVARIATES
            if people[name].drop_nulls().n_unique() > 1 and people[name].count() > people.height / 2
        ),
        cohorts=frozenset(people["cohort"].drop_nulls()),
        has_doses=has_doses,
        has_treatment_starts=people["treatment_start_years"].count() >= _FEWEST_PEOPLE,
    )


def _recipe(family: Family, has: Inventory, settings: dict[str, Any]) -> Recipe:
    for key in ("outcomes", "features", "covariates", "variance_covariates", "lower_is_worse", "cohorts", "states"):
        if not isinstance(settings.get(key, []), list):
            raise InputError(f'The setting {key} takes a list, such as {key}=["a", "b"].')
    try:
        recipe = RECIPES[family](has, dict(settings))
    except NigraError:
        raise
    except (ValidationError, ValueError) as error:
        raise InputError(
            f"The settings of {family} cannot be used: {explain(error).split(' for estimator')[0]}."
        ) from None
    for name in set(recipe.selection.concepts) - has.concepts:
        raise UnsupportedDataError(
            f"{has.mapping.source} has too little or nothing of {name}{suggestion(name, has.concepts)}; leave it out."
        )
    return recipe


def _fit(snapshot: Snapshot, family: Family, recipe: Recipe, mapping: Mapping) -> Fitted:
    selection, source = recipe.selection, mapping.source
    visits = visit_table(load_cohort(snapshot, source, training_ids(snapshot, source), selection.concepts), selection)
    if selection.cohorts:
        visits = visits.filter(pl.col("cohort").is_in(selection.cohorts))
    notes = recipe.notes + _exams_left_out(visits, source)
    num_people = visits["participant_id"].n_unique()
    log.info("Fitting %s to %d visits of %d people from %s.", TITLES[family], visits.height, num_people, source)
    for note in notes:
        log.info("  %s", note)
    began = perf_counter()
    model = recipe.model.fit(visits)
    card = Card(
        family=family,
        selection=selection,
        scored_cohorts=recipe.scored_cohorts,
        units={name: mapping.dictionary[name].unit for name in selection.concepts},
        source=source,
        snapshot=snapshot.id,
        ledd_scheme=snapshot.query("SELECT scheme FROM sources WHERE source = ?", [source]).item(),
        synthetic=snapshot.synthetic,
        file_hashes=tuple(
            snapshot.query("SELECT sha256 FROM files WHERE source = ? ORDER BY file", [source])["sha256"]
        ),
        notes=tuple(notes),
    )
    metrics = {"fit_seconds": perf_counter() - began, "selected_people": num_people, "selected_visits": visits.height}
    metrics |= recipe.judge(model, visits) if recipe.judge else {}
    return Fitted(Bundle(card, model), metrics | {"exams_left_out": visits["exam_left_out"].count()})


def _exams_left_out(visits: pl.DataFrame, source: str) -> list[str]:
    counts = visits["exam_left_out"].drop_nulls().value_counts().sort("exam_left_out").rows()
    reasons = ", ".join(f"{count} {reason.replace('state', 'in state')}" for reason, count in counts)
    if counts and not visits["med_state"].count():
        raise UnsupportedDataError(
            f"No motor exam of {source} is in a state that this model uses ({reasons}); "
            "give the mapping a med_state or an assume_state, or set the model's states."
        )
    return [f"Motor exams that count as missing: {reasons}."] if counts else []
