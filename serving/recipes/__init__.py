"""What each model is trained on by default, given what a source has."""

from collections.abc import Callable
from typing import Any

from nigra.schemas.instruments import updrs
from nigra.serving.families import Family
from nigra.serving.recipes import forecaster, hmm, irt_led, ltjmm
from nigra.serving.recipes.parts import Inventory, Recipe

RECIPES: dict[Family, Callable[[Inventory, dict[str, Any]], Recipe]] = {
    "ltjmm": ltjmm.recipe,
    "hmm": hmm.recipe,
    "irt-led": irt_led.recipe,
    "forecaster": forecaster.recipe,
}


def preference(family: Family, has: Inventory) -> tuple[bool, bool, int]:
    """Which source to train on, highest first: for IRT-LED a clinic like the paper's, then PPMI, then the largest."""
    is_clinic = family == "irt-led" and has.has_treatment_starts and bool(has.having(updrs.ITEMS))
    return is_clinic, has.mapping.source == "ppmi", has.num_people
