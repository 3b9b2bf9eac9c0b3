"""What each model is trained on by default, given what a source has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.models.base import Model
from nigra.schemas.instruments import markers, mds_updrs, updrs
from nigra.schemas.mapping import Mapping
from nigra.schemas.selection import Selection
from nigra.serving.families import Family
from nigra.serving.recipes import hmm, irt_led, ltjmm
from nigra.serving.recipes.parts import COVARIATES, Inventory, Recipe, lacking, patient_cohorts, selection_of

RECIPES: dict[Family, Callable[[Inventory, dict[str, Any]], Recipe]] = {
    "ltjmm": ltjmm.recipe,
    "hmm": hmm.recipe,
    "irt-led": irt_led.recipe,
}


def preference(family: Family, has: Inventory) -> tuple[bool, bool, int]:
    """Which source to train on, highest first: for IRT-LED a clinic like the paper's, then PPMI, then the largest."""
    is_clinic = family == "irt-led" and has.has_treatment_starts and bool(has.having(updrs.ITEMS))
    return is_clinic, has.mapping.source == "ppmi", has.num_people
