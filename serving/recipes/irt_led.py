"""What IRT-LED is trained on by default."""

from typing import Any

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.schemas.instruments import mds_updrs, updrs
from nigra.serving.recipes.parts import Inventory, Recipe, lacking, patient_cohorts, selection_of


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    cohorts = patient_cohorts(has, settings, ("patient",))
    items, tremor = has.having(updrs.ITEMS), ["updrs_20", "updrs_21"]
    notes = lacking(updrs.ITEMS, items)
    if not items:
        items, tremor = has.having(list(mds_updrs.PART_3)), mds_updrs.TREMOR_ITEMS
        notes = lacking(list(mds_updrs.PART_3), items)
    if not items:
        raise UnsupportedDataError(f"{has.mapping.source} has no item scores of a motor exam; map them one by one.")
    defaults = {
        "tremor_items": [name for name in items if name in tremor],
        "nontremor_items": [name for name in items if name not in tremor],
    }
    items = [name for role in defaults for name in settings.get(role, defaults[role])]
    selection = selection_of(items, settings, "off", cohorts)
    return Recipe(models.IRTLED().set_params(**defaults | settings), selection, (), notes)


def published() -> Recipe:
    """The IRT-LED paper's own estimates. Severity is defined for anyone with an exam."""
    return Recipe(models.IRTLED.published(), selection_of(updrs.ITEMS, {}, "off", ["patient"]), ())
