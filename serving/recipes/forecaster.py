"""What the Forecaster is trained on by default: LTJMM-H's people, exams and outcomes, and a little more."""

from typing import Any

from nigra import models
from nigra.serving.recipes.ltjmm import trajectories
from nigra.serving.recipes.parts import Inventory, Recipe


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    defaults, selection, notes = trajectories(has, settings, also=("mds_updrs_3", "moca"))
    if len(has.cohorts & set(selection.cohorts)) > 1:
        defaults["covariates"].append("cohort")
    known = {name: has.mapping.dictionary[name] for name in has.having(defaults["outcomes"])}
    defaults["limits"] = {name: [concept.minimum, concept.maximum] for name, concept in known.items()}
    return Recipe(models.Forecaster(**defaults).set_params(**settings), selection, selection.cohorts, notes)
