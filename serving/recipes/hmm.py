"""What the progressive HMM is trained on by default."""

from typing import Any

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.schemas.instruments import markers, mds_updrs, updrs
from nigra.serving.recipes.parts import Inventory, Recipe, lacking, patient_cohorts, selection_of

PAPER_FEATURES = (
    *(mds_updrs.PART_1_RATER | mds_updrs.PART_1_PATIENT | mds_updrs.PART_2 | mds_updrs.PART_3 | markers.SBR),
    *("schwab_england", "moca", "hvlt_recall", "hvlt_retention", "hvlt_discrimination", "benton", "semantic_fluency"),
    *("lns", "sdmt", "gds", "stai_state", "stai_trait", "scopa_aut", "rbdsq", "epworth", "quip"),
)


def recipe(has: Inventory, settings: dict[str, Any]) -> Recipe:
    patients = patient_cohorts(has, settings, ("patient",))
    from_paper = has.having(PAPER_FEATURES)
    notes = lacking(PAPER_FEATURES, from_paper) if "mds_updrs_3_1" in from_paper and "features" not in settings else []
    usual = from_paper + has.having(updrs.ITEMS) + has.own_outcomes
    has_motor_items = bool(has.having([*mds_updrs.PART_3, *updrs.ITEMS]))
    features = settings.pop("features", None) or (usual if has_motor_items else has.with_other_scales(usual))
    if not features:
        raise UnsupportedDataError(f"{has.mapping.source} has no measure that states could be learned from.")
    has_contrast = bool(patients) and "control" in has.cohorts - set(patients)
    # Items are too many and too coarse to be Gaussian, so they are reduced first even with no controls.
    is_reduced = has_contrast or any(has.mapping.dictionary[name].step for name in has.having(features))
    contrast = models.ContrastiveLVM(features, group="cohort" if has_contrast else None) if is_reduced else None
    model = models.ProgressiveHMM(features, dose="ledd" if has.has_doses else None, contrast=contrast)
    selection = selection_of(features, settings, "on", [*patients, *["control"] * has_contrast])
    return Recipe(model.set_params(**settings), selection, patients, notes)
