"""The fixed words of the warehouse, and the spellings that need no codes in a mapping."""

from typing import Literal, get_args

MedState = Literal["untreated", "off", "on", "unknown"]
MED_STATES: tuple[str, ...] = get_args(MedState)
CohortName = Literal["patient", "prodromal", "control", "swedd", "other"]
COHORTS: tuple[str, ...] = get_args(CohortName)
SEXES = ("female", "male")
SIDES = ("left", "right", "both")
YES_NO_ROLES = ("enrolled", "has_dbs", "died", "low_education", "ongoing", "for_parkinsons")
SEVERITIES = ("rejected", "repaired", "ignored", "doubtful")

_YES_NO = dict.fromkeys(["1", "y", "yes", "true"], True) | dict.fromkeys(["0", "n", "no", "false"], False)

# Numbers have no entry for sex or cohort: every source numbers them its own way.
CODED_ROLES: dict[str, dict[str, str] | dict[str, bool]] = {
    "sex": {"f": "female", "female": "female", "woman": "female", "m": "male", "male": "male", "man": "male"},
    "cohort": {name: name for name in COHORTS}
    | {"pd": "patient", "parkinson's disease": "patient", "hc": "control", "healthy control": "control"},
    "med_state": {name: name for name in MED_STATES},
    "affected_side": {side: side for side in SIDES} | {"l": "left", "r": "right", "symmetric": "both"},
    **dict.fromkeys(YES_NO_ROLES, _YES_NO),
}

# Columns that stand beside concepts in a table of visits, at one stage or another.
RESERVED_NAMES = frozenset(
    """
    age baseline baseline_age birth cohort date dbs dbs_years education_years enrolled female file has_dbs held_out
    dementia dyskinesia fluctuation_impact hoehn_yahr_above_3 mci motor_fluctuations synthetic due_years
    affected_side death diagnosis died exam_left_out fills_gaps is_patient low_education reported
    label ledd ledd_complete ledd_known line med_state participant_id precedence preference sex source source_id time
    treatment_start treatment_start_years visit visit_id years
    """.split()
)
