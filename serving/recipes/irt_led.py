"""What IRT-LED is trained on by default."""

from typing import Any

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.models.irt.exams import MDS_SCORES, MDS_TREMOR_ITEMS, TREMOR_ITEMS
from nigra.schemas.instruments import updrs
from nigra.serving.recipes.parts import Inventory, Recipe, lacking, patient_cohorts, selection_of


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    cohorts = patient_cohorts(has, settings, ("patient",))
    items = has.having(updrs.ITEMS)
    notes = lacking(updrs.ITEMS, items)
    if not items:
        items = [name for name, scores in MDS_SCORES.items() if has.concepts.issuperset(scores)]
        notes = lacking(list(MDS_SCORES), items)
    if not items:
        raise UnsupportedDataError(f"{has.mapping.source} has no item scores of a motor exam; map them one by one.")
    tremor = TREMOR_ITEMS + MDS_TREMOR_ITEMS
    defaults = {
        "tremor_items": [name for name in items if name in tremor],
        "nontremor_items": [name for name in items if name not in tremor],
    }
    items = [name for role in defaults for name in settings.get(role, defaults[role])]
    selection = selection_of(
        [score for name in items for score in MDS_SCORES.get(name, [name])], settings, "off", cohorts
    )
    return Recipe(models.IRTLED().set_params(**defaults | settings), selection, (), notes)


def published() -> Recipe:
    """The IRT-LED paper's own estimates. Severity is defined for anyone with an exam."""
    return Recipe(models.IRTLED.published(), selection_of(updrs.ITEMS, {}, "off", ["patient"]), ())
