"""What each model is trained on by default, given what a source has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nigra import models
from nigra.errors import UnsupportedDataError
from nigra.models.base import Model
from nigra.schemas.instruments import markers, mds_updrs, updrs
from nigra.schemas.mapping import Mapping
from nigra.schemas.selection import Selection
from nigra.serving.families import Family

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
PAPER_FEATURES = (
    *(mds_updrs.PART_1_RATER | mds_updrs.PART_1_PATIENT | mds_updrs.PART_2 | mds_updrs.PART_3 | markers.SBR),
    *("schwab_england", "moca", "hvlt_recall", "hvlt_retention", "hvlt_discrimination", "benton", "semantic_fluency"),
    *("lns", "sdmt", "gds", "stai_state", "stai_trait", "scopa_aut", "rbdsq", "epworth", "quip"),
)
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

    @property
    def directed(self) -> list[str]:
        """The scales and markers that are known to rise or fall with the disease."""
        return self.having([name for name, concept in self.mapping.dictionary.items() if concept.worse])


@dataclass(frozen=True)
class Recipe:
    model: Model
    selection: Selection
    scored_cohorts: tuple[str, ...]  # none means that anyone may be scored
    notes: list[str] = field(default_factory=list)


def _lacking(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    absent = [name for name in wanted if name not in taken]
    return [f"The source lacks {', '.join(absent)}, so the model goes without."] if absent else []


def _cohorts(has: Inventory, settings: dict[str, Any], default: tuple[str, ...]) -> tuple[str, ...]:
    if "cohorts" not in settings and "patient" not in has.cohorts:
        raise UnsupportedDataError(
            f"Nobody in {has.mapping.source} is recorded as having Parkinson's; give the mapping a cohort."
        )
    return tuple(settings.pop("cohorts", default))


def _selection(concepts: Sequence[str], settings: dict[str, Any], state: str, cohorts: Sequence[str]) -> Selection:
    states = settings.pop("states", ["untreated", state])
    return Selection.model_validate({"concepts": concepts, "states": states, "cohorts": cohorts})


def _ltjmm(has: Inventory, settings: dict[str, Any]) -> Recipe:
    from_paper = has.having(PAPER_OUTCOMES)
    notes = _lacking(PAPER_OUTCOMES, from_paper) if from_paper and "outcomes" not in settings else []
    outcomes = settings.pop("outcomes", None) or [
        name for name in from_paper + has.own_outcomes or has.directed if name not in updrs.ITEMS
    ]
    if not outcomes:
        raise UnsupportedDataError(
            f"{has.mapping.source} has no outcome; say in its mapping which way each gets worse."
        )
    covariates = [name for name in COVARIATES if name in has.covariates]
    notes += [] if "covariates" in settings else _lacking(COVARIATES, covariates)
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
    selection = _selection(concepts, settings, "off", cohorts)
    return Recipe(models.LTJMM(outcomes).set_params(**defaults | settings), selection, selection.cohorts, notes)


def _hmm(has: Inventory, settings: dict[str, Any]) -> Recipe:
    patients = _cohorts(has, settings, ("patient",))
    from_paper = has.having(PAPER_FEATURES)
    notes = _lacking(PAPER_FEATURES, from_paper) if "mds_updrs_3_1" in from_paper and "features" not in settings else []
    features = settings.pop("features", None) or from_paper + has.having(updrs.ITEMS) + has.own_outcomes or has.directed
    if not features:
        raise UnsupportedDataError(f"{has.mapping.source} has no measure that states could be learned from.")
    has_contrast = bool(patients) and "control" in has.cohorts - set(patients)
    # Items are too many and too coarse to be Gaussian, so they are reduced first even with no controls.
    is_reduced = has_contrast or any(has.mapping.dictionary[name].step for name in has.having(features))
    contrast = models.ContrastiveLVM(features, group="cohort" if has_contrast else None) if is_reduced else None
    model = models.ProgressiveHMM(features, dose="ledd" if has.has_doses else None, contrast=contrast)
    selection = _selection(features, settings, "on", [*patients, *["control"] * has_contrast])
    return Recipe(model.set_params(**settings), selection, patients, notes)


def _irt_led(has: Inventory, settings: dict[str, Any]) -> Recipe:
    cohorts = _cohorts(has, settings, ("patient",))
    items, tremor = has.having(updrs.ITEMS), ["updrs_20", "updrs_21"]
    notes = _lacking(updrs.ITEMS, items)
    if not items:
        items, tremor = has.having(list(mds_updrs.PART_3)), mds_updrs.TREMOR_ITEMS
        notes = _lacking(list(mds_updrs.PART_3), items)
    if not items:
        raise UnsupportedDataError(f"{has.mapping.source} has no item scores of a motor exam; map them one by one.")
    defaults = {
        "tremor_items": [name for name in items if name in tremor],
        "nontremor_items": [name for name in items if name not in tremor],
    }
    items = [name for role in defaults for name in settings.get(role, defaults[role])]
    selection = _selection(items, settings, "off", cohorts)
    return Recipe(models.IRTLED().set_params(**defaults | settings), selection, (), notes)


def published() -> Recipe:
    """The IRT-LED paper's own estimates. Severity is defined for anyone with an exam."""
    return Recipe(models.IRTLED.published(), _selection(updrs.ITEMS, {}, "off", ["patient"]), ())


RECIPES: dict[Family, Callable[[Inventory, dict[str, Any]], Recipe]] = {
    "ltjmm": _ltjmm,
    "hmm": _hmm,
    "irt-led": _irt_led,
}


def preference(family: Family, has: Inventory) -> tuple[bool, bool, int]:
    """Which source to train on, highest first: for IRT-LED a clinic like the paper's, then PPMI, then the largest."""
    is_clinic = family == "irt-led" and has.has_treatment_starts and bool(has.having(updrs.ITEMS))
    return is_clinic, has.mapping.source == "ppmi", has.num_people
