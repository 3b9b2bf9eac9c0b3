"""AMP-PD's harmonised clinical tables. They hold no doses, so a treated visit's LEDD is unknown."""

from nigra.schemas.instruments import mds_updrs, non_motor
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.parts import Entry, coded, items, optional

_VISIT: Entry = {"participant": "participant_id", "label": "visit_name", "time": "visit_month"}


def _form(measures: Entry, **roles: object) -> Entry:
    return {**_VISIT, "measures": measures, **roles}


def _part(concepts: dict[str, str]) -> Entry:
    """The numeric column of item 3.3a starts with code_upd2303a_, and so on. The rest of its name is its topic."""
    numbers = {name: name.removeprefix("mds_updrs_").split("_") for name in concepts}
    return {
        name: f"code_upd2{part}{item.zfill(2 if item.isdigit() else 3)}_*" for name, (part, item) in numbers.items()
    }


_MED_STATE = [
    "upd23b_clinical_state_on_medication",
    coded("upd23a_medication_for_pd", {"No": "untreated", "0": "untreated", "Yes": "unknown", "1": "unknown"}),
]
_DIAGNOSES = {"*Prodromal*": "prodromal", "*Parkinson*s Disease*": "patient", "Idiopathic PD": "patient", "*": ""}
_UNRATED = {"unrated": ["101", "555", "UR"]}

_TABLES: list[Entry] = [
    {
        "participant": "participant_id",
        "requires": ["case_control_other_at_baseline"],
        # A case has Parkinson's only by diagnosis.
        "cohort": [
            coded("diagnosis_at_baseline", _DIAGNOSES),
            coded("case_control_other_at_baseline", {"Case": ""}),
        ],
    },
    {
        "participant": "participant_id",
        "requires": ["age_at_baseline", "visit_name"],
        "baseline_age": "age_at_baseline",
        "sex": coded("sex", {"Unknown": ""}),
    },
    _form(
        _part(mds_updrs.PART_1_RATER | mds_updrs.PART_1_PATIENT)
        | {"mds_updrs_1": optional("mds_updrs_part_i_summary_score")},
        **_UNRATED,
    ),
    _form(_part(mds_updrs.PART_2) | {"mds_updrs_2": optional("mds_updrs_part_ii_summary_score")}, **_UNRATED),
    _form(
        _part(mds_updrs.PART_3)
        | {
            "mds_updrs_3": optional("mds_updrs_part_iii_summary_score"),
            "hoehn_yahr": "code_upd2hy_hoehn_and_yahr_stage",
        },
        med_state=_MED_STATE,
        **_UNRATED,
    ),
    _form(_part(mds_updrs.PART_4) | {"mds_updrs_4": optional("mds_updrs_part_iv_summary_score")}, **_UNRATED),
    _form({"schwab_england": "mod_schwab_england_pct_adl_score"}),
    _form({"moca": coded("moca_total_score", {"31": 30})}),
    _form(
        items(non_motor.UPSIT_BOOKLETS, (f"score_from_booklet_{n}" for n in range(1, 5)))
        | {"upsit": "upsit_total_score"}
    ),
    _form(items(non_motor.EPWORTH, (f"code_ess010{n}_*" for n in range(1, 9))) | {"epworth": "ess_summary_score"}),
    _form({"rbdsq": "rbd_summary_score"}),
    _form(
        {"csf_abeta42": "Abeta", "csf_total_tau": "Tau", "csf_phospho_tau": "p-Tau"},
        where={"sample_type": "C*F*"},
        measure="test_name",
        value="test_value",
        unit="test_units",
    ),
]

AMP_PD = Mapping.model_validate(
    {
        "source": "amp_pd",
        "time_unit": "months",
        "skip_blank_forms": True,
        "ignore_files": ["*dictionary*"],
        "same_people": {"PP-": "ppmi", "PD-": "pdbp"},
        "schedule": {"months": {"M0": 0}, "fold": {"SC": "M0"}, "repeat_mark": "#", "not_visits": ["LOG*"]},
        "tables": _TABLES,
    }
)
