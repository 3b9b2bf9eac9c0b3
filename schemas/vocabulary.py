"""The fixed words of the warehouse, and the spellings that need no codes in a mapping."""

from typing import Literal, get_args

MedState = Literal["untreated", "off", "on", "unknown"]
MED_STATES: tuple[str, ...] = get_args(MedState)
UNCLEAR_STATE = "unclear"  # a cell that, unlike "unknown", does not even show treatment; it is stored as "unknown"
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
    affected_side age baseline baseline_age birth cohort concept date dbs dbs_years death dementia diagnosis died drug
    due_years dyskinesia education_years enrolled exam_left_out female file fills_gaps flags fluctuation_impact has_dbs
    held_out hoehn_yahr_above_3 is_patient label latent_time ledd ledd_complete ledd_known line low_education mci
    measures med_state motor_fluctuations participant participant_id precedence prefer_filled prefer_latest preference
    reason reported sex source source_id start state stop synthetic time time_shift treatment_start
    treatment_start_years unit value visit visit_id visit_time years
    """.split()
)
