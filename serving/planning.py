"""What to fit: the source, the recipe and the visits that follow from a snapshot and a model's settings."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl
from pydantic import ValidationError

import nigra
from nigra.errors import InputError, NigraError, UnsupportedDataError, explain, suggestion
from nigra.etl.load import load_cohort, mappings, training_ids
from nigra.etl.select import of_cohorts, visit_table
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.bundle import Card
from nigra.serving.families import TITLES, Family
from nigra.serving.recipes import RECIPES, preference
from nigra.serving.recipes.parts import COVARIATES, Inventory, Recipe
from nigra.serving.typical import describe

log = logging.getLogger(__name__)

_FEWEST_PEOPLE = 10  # with a measure, for it to be used by default


@dataclass(frozen=True)
class Plan:
    """A model that is ready to be fitted to people who are not held out."""

    recipe: Recipe
    visits: pl.DataFrame
    card: Card

    @property
    def digests(self) -> dict[str, str]:
        """With both the same, another fit would only repeat this one."""
        settings = sorted(self.recipe.model.get_params().items())
        recipe = repr([nigra.__version__, self.card.source, self.card.selection, settings]).encode()
        data = self.visits.hash_rows().to_numpy().tobytes()
        return {
            name: hashlib.sha256(content).hexdigest()[:16] for name, content in (("recipe", recipe), ("data", data))
        }


def with_best_source[Result](
    snapshot: Snapshot, family: Family, settings: dict[str, Any], use: Callable[[Plan], Result]
) -> Result:
    """`use` the plan of the first source that supports it. `settings` override the recipe and may name a `source`."""
    settings, sources = dict(settings), mappings(snapshot)
    if (name := settings.pop("source", None)) is not None:
        if name not in sources:
            raise InputError(f"There is no source called {name}; choose {' or '.join(sources)}.")
        sources = {name: sources[name]}
    inventories = [_inventory(snapshot, mapping) for mapping in sources.values()]
    refusals = []
    for has in sorted(inventories, key=lambda has: preference(family, has), reverse=True):
        try:
            return use(_plan(snapshot, family, _recipe(family, has, settings), has.mapping))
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


def _plan(snapshot: Snapshot, family: Family, recipe: Recipe, mapping: Mapping) -> Plan:
    selection, source = recipe.selection, mapping.source
    visits = visit_table(load_cohort(snapshot, source, training_ids(snapshot, source), selection.concepts), selection)
    visits = of_cohorts(visits, selection.cohorts)
    notes = recipe.notes + _exams_left_out(visits, source)
    card = Card(
        family=family,
        selection=selection,
        scored_cohorts=recipe.scored_cohorts,
        units={name: mapping.dictionary[name].unit for name in selection.concepts},
        own_concepts={name: own for name, own in mapping.concepts.items() if name in selection.concepts},
        source=source,
        snapshot=snapshot.id,
        ledd_scheme=snapshot.query("SELECT scheme FROM sources WHERE source = ?", [source]).item(),
        synthetic=snapshot.synthetic,
        file_hashes=tuple(
            snapshot.query("SELECT sha256 FROM files WHERE source = ? ORDER BY file", [source])["sha256"]
        ),
        notes=tuple(notes),
        typical=describe(visits, selection),
    )
    return Plan(recipe, visits, card)


def _exams_left_out(visits: pl.DataFrame, source: str) -> list[str]:
    counts = visits["exam_left_out"].drop_nulls().value_counts().sort("exam_left_out").rows()
    reasons = ", ".join(f"{count} {reason.replace('state', 'in state')}" for reason, count in counts)
    if counts and not visits["med_state"].count():
        raise UnsupportedDataError(
            f"No motor exam of {source} is in a state that this model uses ({reasons}); "
            "give the mapping a med_state or an assume_state, or set the model's states."
        )
    return [f"Motor exams that count as missing: {reasons}."] if counts else []
