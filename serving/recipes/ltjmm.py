"""What LTJMM-H is trained on by default."""

from typing import Any

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.schemas.instruments import updrs
from nigra.serving.recipes.parts import COVARIATES, Inventory, Recipe, lacking, selection_of

PAPER_OUTCOMES = (
    "csf_alpha_synuclein",
    "pigd",
    "rbdsq",
    "sbr_striatum",
    "scopa_aut",
    "tremor",
    "mds_updrs_total",
    "upsit",
)


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    from_paper = has.having(PAPER_OUTCOMES)
    notes = lacking(PAPER_OUTCOMES, from_paper) if from_paper and "outcomes" not in settings else []
    outcomes = settings.pop("outcomes", None) or [
        name for name in from_paper + has.own_outcomes or has.directed if name not in updrs.ITEMS
    ]
    if not outcomes:
        raise UnsupportedDataError(
            f"{has.mapping.source} has no outcome; say in its mapping which way each gets worse."
        )
    covariates = [name for name in COVARIATES if name in has.covariates]
    notes += [] if "covariates" in settings else lacking(COVARIATES, covariates)
    dictionary = has.mapping.dictionary
    defaults = {
        "lower_is_worse": [name for name in outcomes if name in dictionary and dictionary[name].worse == "lower"],
        "covariates": covariates,
        "variance_covariates": [name for name in covariates if name in settings.get("covariates", covariates)],
        "group": "cohort" if len(has.cohorts) > 1 else None,
    }
    # Diagnosis is no input of this model, so a source that records none is used whole.
    cohorts = settings.pop("cohorts", ("patient", "prodromal", "control") if has.cohorts - {"other"} else ())
    predictors = [*settings.get("covariates", ()), *settings.get("variance_covariates", ())]
    concepts = list(dict.fromkeys([*outcomes, *(name for name in predictors if name in dictionary)]))
    selection = selection_of(concepts, settings, "off", cohorts)
    return Recipe(models.LTJMM(outcomes).set_params(**defaults | settings), selection, selection.cohorts, notes)
