"""The tables that only PPMI's legacy layout (to 2020) has, and the Curated Data Cut."""

from nigra.schemas.instruments import non_motor
from nigra.schemas.sources.parts import Entry, coded, items, optional

# Code 1 is female here, and male in the current layout.
_GENDER = coded("GENDER", {"0": "female", "1": "female", "2": "male"})
_CATEGORIES = {"PD": "patient", "HC": "control", "PRODROMA": "prodromal", "GENPD": "patient", "REGPD": "patient"}
_APPROPRIATE_DIAGNOSES = {
    "1": "patient",
    "2": "control",
    "3": "swedd",
    "4": "prodromal",
    "5": "patient",
    "7": "patient",
}

COHORT_CODES = {"1": "patient", "2": "control", "3": "swedd", "4": "prodromal", "9": "other"}
SEX = coded("SEX", {"0": "female", "1": "male"})
SIDE = coded("DOMSIDE", {"1": "left", "2": "right", "3": "both"})
STATUS: Entry = {
    "enrolled": coded(
        "ENROLL_STATUS",
        dict.fromkeys(["enrolled", "withdr*", "complete*", "baseline*"], True)
        | dict.fromkeys(["excluded", "pending", "screen*", "declined"], False),
    ),
    "baseline": "ENROLL_DATE",
    "died": optional(coded("ENROLL_STATUS", {"*deceased*": True, "*": ""})),
    "death": optional("STATUS_DATE"),
}

LEGACY: list[Entry] = [
    {
        "name": "status",
        "participant": "PATNO",
        "requires": ["ENROLL_CAT"],
        "cohort": coded("ENROLL_CAT", _CATEGORIES | {"GENUN": "other", "REGUN": "other"}),
        **STATUS,
    },
    {"participant": "PATNO", "requires": ["ENROLLDT"], "sex": _GENDER, "birth": "BIRTHDT"},
    {
        "participant": "PATNO",
        "requires": ["GENDER"],
        "sex": _GENDER,
        "cohort": optional(coded("APPRDX", _APPROPRIATE_DIAGNOSES | {"*": "other"})),
        "birth": optional("BIRTHDT"),  # probably only the year
        "fills_gaps": True,
    },
    {
        "participant": "PATNO",
        "label": "EVENT_ID",
        "time": "INFODT",
        "measures": items(non_motor.UPSIT_BOOKLETS, (f"UPSITBK{n}" for n in range(1, 5))),
    },
    # The current log of other drugs has the same columns, but no LEDD.
    {
        "name": "drugs",
        "participant": "PATNO",
        "requires": ["LEDD"],
        "drug": "CMTRT",
        "dose": "CMDOSE",
        "dose_unit": "CMDOSU",
        "directions": "CMDOSFRQ",
        "reported_ledd": "LEDD",
        "for_parkinsons": optional("DISMED"),
        "ongoing": optional("ONGOING"),
        "start": "STARTDT",
        "stop": "STOPDT",
    },
]

_SCALES = {
    "mds_updrs_1": "updrs1_score",
    "mds_updrs_2": "updrs2_score",
    "mds_updrs_4": "updrs4_score",
    "schwab_england": "MSEADLG",
    "benton": "bjlot",
    "hvlt_recall": "hvlt_immediaterecall",
    "semantic_fluency": "VLTANIM",
    "sdmt": "SDMTOTAL",
    "cognitive_state": "cogstate",
    "epworth": "ess",
    "rbdsq": "rem",
    "scopa_aut": "scopa",
    "csf_abeta42": "abeta",
    "csf_total_tau": "tau",
    "csf_phospho_tau": "ptau",
    "csf_alpha_synuclein": "asyn",
} | {
    name: name
    for name in "moca hvlt_retention hvlt_discrimination lns gds stai stai_state stai_trait quip upsit".split()
}
_MOTOR = {"mds_updrs_3": "updrs3_score", "mds_updrs_total": "updrs_totscore", "hoehn_yahr": "NHY", "pigd": "pigd"}

# Its columns change from cut to cut, so all are optional.
CURATED: Entry = {
    "participant": "PATNO",
    "label": "EVENT_ID",
    "requires": ["updrs3_score"],
    "fills_gaps": True,
    "time": optional("visit_date"),
    "cohort": optional(coded("COHORT", COHORT_CODES | {"PD*": "patient"})),
    "sex": optional(SEX),
    "baseline_age": optional("age"),
    "age": optional("age_at_visit"),
    "education_years": optional("EDUCYRS"),
    "affected_side": optional(SIDE),
    "died": optional("Death_Status"),
    "death": optional("Death_Date"),
    "med_state": optional(coded("PDTRTMNT", {"0": "untreated", "1": "unknown"})),
    "ledd": optional("LEDD"),
    "measures": {name: optional(column) for name, column in _SCALES.items()},
    "off": {name: optional(column) for name, column in _MOTOR.items()},
    "on": {name: optional(f"{column}_on") for name, column in _MOTOR.items()},
}
