"""What LTJMM-H is trained on by default."""

from collections.abc import Sequence
from typing import Any

from nigra import models
from nigra.errors import InputError, UnsupportedDataError
from nigra.schemas.selection import Selection
from nigra.serving.recipes.parts import COVARIATES, Inventory, Recipe, lacking, selection_of

_EIGHT = "csf_alpha_synuclein pigd rbdsq sbr_striatum scopa_aut tremor mds_updrs_total upsit".split()
_NINE_MORE = "benton csf_abeta42 csf_phospho_tau csf_total_tau gds hvlt_recall moca semantic_fluency stai".split()
PRESETS = {"paper8": tuple(_EIGHT), "paper17": (*_NINE_MORE, *_EIGHT)}


def _outcomes(has: Inventory, settings: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The outcomes that the settings ask for, and a note on any of a preset's that the source lacks."""
    named, preset = settings.pop("outcomes", None), settings.pop("preset", None)
    if preset is not None:
        if named is not None:
            raise InputError("The settings outcomes and preset both choose the outcomes; keep one of them.")
        if preset not in tuple(PRESETS):
            raise InputError(f"The setting preset must be {' or '.join(PRESETS)}.")
        if not (outcomes := has.having(PRESETS[preset])):
            raise UnsupportedDataError(f"{has.mapping.source} has no outcome of {preset}; leave the preset out.")
        return outcomes, lacking(PRESETS[preset], outcomes)
    if named:
        return named, []
    from_paper = has.having(_EIGHT)
    if len(from_paper) < len(_EIGHT) / 2:  # this is no study like the paper's
        return has.with_other_scales(from_paper + has.own_outcomes), []
    return from_paper + has.own_outcomes, lacking(_EIGHT, from_paper)


def trajectories(
    has: Inventory, settings: dict[str, Any], also: Sequence[str] = ()
) -> tuple[dict[str, Any], Selection, list[str]]:
    """The outcomes and covariates, the selection and the notes. `also` joins the outcomes unless they are chosen."""
    also = [] if settings.get("outcomes") or settings.get("preset") else has.having(also)
    outcomes, notes = _outcomes(has, settings)
    outcomes = outcomes + [name for name in also if name not in outcomes]
    if not outcomes:
        raise UnsupportedDataError(
            f"{has.mapping.source} has no outcome; say in its mapping which way each gets worse."
        )
    covariates = [name for name in COVARIATES if name in has.covariates]
    notes += [] if "covariates" in settings else lacking(COVARIATES, covariates)
    dictionary = has.mapping.dictionary
    falling = [name for name in outcomes if name in dictionary and dictionary[name].worse == "lower"]
    # Neither model needs a diagnosis, so a source that records none is used whole.
    cohorts = settings.pop("cohorts", ("patient", "prodromal", "control") if has.cohorts - {"other"} else ())
    predictors = [*settings.get("covariates", ()), *settings.get("variance_covariates", ())]
    concepts = list(dict.fromkeys([*outcomes, *(name for name in predictors if name in dictionary)]))
    selection = selection_of(concepts, settings, "off", cohorts)
    return {"outcomes": outcomes, "lower_is_worse": falling, "covariates": covariates}, selection, notes


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    defaults, selection, notes = trajectories(has, settings)
    covariates = defaults["covariates"]
    defaults["variance_covariates"] = [name for name in covariates if name in settings.get("covariates", covariates)]
    defaults["group"] = "cohort" if len(has.cohorts) > 1 else None
    model = models.LTJMM(**defaults).set_params(**settings)
    return Recipe(model, selection, selection.cohorts, notes, judge=models.LTJMM.criteria)
