"""What a recipe is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nigra.errors import UnsupportedDataError
from nigra.models.base import Model
from nigra.schemas.instruments import updrs
from nigra.schemas.mapping import Mapping
from nigra.schemas.selection import Selection

COVARIATES = ("baseline_age", "female")


@dataclass(frozen=True)
class Inventory:
    """What a source's training people have."""

    mapping: Mapping
    num_people: int
    concepts: frozenset[str]  # those that vary
    covariates: frozenset[str]  # those that vary and that most people have
    cohorts: frozenset[str]
    has_doses: bool
    has_treatment_starts: bool

    def having(self, concepts: Sequence[str]) -> list[str]:
        return [name for name in concepts if name in self.concepts]

    @property
    def own_outcomes(self) -> list[str]:
        return self.having([name for name, concept in self.mapping.concepts.items() if concept.worse])

    def with_other_scales(self, chosen: list[str]) -> list[str]:
        """`chosen`, then every other scale and marker that worsens with the disease, but no total beside its parts."""
        dictionary = self.mapping.dictionary

        def parts(name: str) -> set[str]:
            inputs = {part for derivation in dictionary[name].derivations for part in derivation.inputs}
            return inputs.union(*map(parts, inputs & dictionary.keys()))

        directed = self.having([name for name, concept in dictionary.items() if concept.worse])
        others = [name for name in directed if name not in (*chosen, *updrs.ITEMS) and parts(name).isdisjoint(chosen)]
        summed = set[str]().union(*map(parts, chosen + others))
        return chosen + [name for name in others if name not in summed]


@dataclass(frozen=True)
class Recipe:
    model: Model
    selection: Selection
    scored_cohorts: tuple[str, ...]  # none means that anyone may be scored
    notes: list[str] = field(default_factory=list)
    judge: Callable[[Any, pl.DataFrame], dict[str, float]] | None = None  # more metrics, from the fit and its visits


def lacking(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    absent = [name for name in wanted if name not in taken]
    return [f"The source lacks {', '.join(absent)}, so the model goes without."] if absent else []


def patient_cohorts(has: Inventory, settings: dict[str, Any], default: tuple[str, ...]) -> tuple[str, ...]:
    if "cohorts" not in settings and "patient" not in has.cohorts:
        raise UnsupportedDataError(
            f"Nobody in {has.mapping.source} is recorded as having Parkinson's; give the mapping a cohort."
        )
    return tuple(settings.pop("cohorts", default))


def selection_of(concepts: Sequence[str], settings: dict[str, Any], state: str, cohorts: Sequence[str]) -> Selection:
    states = settings.pop("states", ["untreated", state])
    chosen = {"concepts": concepts, "states": states, "cohorts": cohorts, "after_dbs": settings.pop("after_dbs", False)}
    return Selection.model_validate(chosen)
