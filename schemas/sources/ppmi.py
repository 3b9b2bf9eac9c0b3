"""PPMI's study-data download in any of its layouts. Columns are listed in each scale's own item order."""

from nigra.schemas.instruments import cognition, markers, mds_updrs, non_motor
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.parts import Entry, coded, items, optional
from nigra.schemas.sources.ppmi_legacy import COHORT_CODES, CURATED, LEGACY, SEX, SIDE, STATUS

_UNABLE_TO_RATE = {"unrated": ("101", "UR")}


def _form(measures: Entry, **roles: object) -> Entry:
    return {"participant": "PATNO", "label": "EVENT_ID", "time": "INFODT", "measures": measures, **roles}


_PEOPLE: list[Entry] = [
    {
        "name": "status",
        "participant": "PATNO",
        "cohort": coded("COHORT", COHORT_CODES),
        "baseline_age": "ENROLL_AGE",
        **STATUS,
    },
    {"participant": "PATNO", "sex": SEX, "birth": "BIRTHDT"},
    {"participant": "PATNO", "education_years": "EDUCYRS"},
    {"participant": "PATNO", "label": "EVENT_ID", "age": "AGE_AT_VISIT"},
    {"participant": "PATNO", "diagnosis": "PDDXDT", "affected_side": SIDE},
    # These date the withdrawal, which may be after the death.
    {"participant": "PATNO", "died": ["WDDEATH", coded("WDRSN", {"6": True, "06": True, "*": False})], "death": "WDDT"},
    {"participant": "PATNO", "file": "FOUND_Enrollment_Status*", "died": coded("FOSTATUS", {"9": True, "*": ""})},
]

# In order of precedence. NUPDRS3 is only a visit's first exam, so it gives no state; "unknown" means treated.
_MED_STATE = [
    coded("PDSTATE", {"1": "on", "3": "off"}),
    coded("PAG_NAME", {"NUPDR3OF": "off", "NUPDR3ON": "on", "NUPDRS3A": "on", "*": ""}),
    coded("ON_OFF_DOSE", {"1": "off", "2": "on"}),
    coded("PDTRTMNT", {"0": "untreated", "1": "unknown"}),
    coded("PDMEDYN", {"0": "untreated", "1": "unknown"}),
    coded("PD_MED_USE", {"0": "untreated", "*": "unknown"}),
]
_PART_3 = """
    NP3SPCH NP3FACXP NP3RIGN NP3RIGRU NP3RIGLU NP3RIGRL NP3RIGLL NP3FTAPR NP3FTAPL NP3HMOVR NP3HMOVL NP3PRSPR NP3PRSPL
    NP3TTAPR NP3TTAPL NP3LGAGR NP3LGAGL NP3RISNG NP3GAIT NP3FRZGT NP3PSTBL NP3POSTR NP3BRADY NP3PTRMR NP3PTRML NP3KTRMR
    NP3KTRML NP3RTARU NP3RTALU NP3RTARL NP3RTALL NP3RTALJ NP3RTCON"""
_PART_2 = "NP2SPCH NP2SALV NP2SWAL NP2EAT NP2DRES NP2HYGN NP2HWRT NP2HOBB NP2TURN NP2TRMR NP2RISE NP2WALK NP2FREZ"
_MOTOR = [
    _form(
        items(mds_updrs.PART_1_RATER, "NP1COG NP1HALL NP1DPRS NP1ANXS NP1APAT NP1DDS")
        | {"mds_updrs_1_rater": optional("NP1RTOT")},
        **_UNABLE_TO_RATE,
    ),
    _form(
        items(mds_updrs.PART_1_PATIENT, "NP1SLPN NP1SLPD NP1PAIN NP1URIN NP1CNST NP1LTHD NP1FATG")
        | {"mds_updrs_1_patient": optional("NP1PTOT")},
        **_UNABLE_TO_RATE,
    ),
    _form(items(mds_updrs.PART_2, _PART_2) | {"mds_updrs_2": optional("NP2PTOT")}, **_UNABLE_TO_RATE),
    _form(
        items(mds_updrs.PART_3, _PART_3)
        | {"mds_updrs_3_3d": ["NP3RIGRL", "PN3RIGRL"], "mds_updrs_3": optional("NP3TOT"), "hoehn_yahr": "NHY"},
        med_state=_MED_STATE,
        has_dbs=[optional("DBSYN"), optional("DBS_STATUS")],
        prefer_filled=[optional("HRPOSTMED"), optional("ANNUAL_TIME_BTW_DOSE_NUP*")],
        **_UNABLE_TO_RATE,
    ),
    _form(
        items(mds_updrs.PART_4, "NP4WDYSK NP4DYSKI NP4OFF NP4FLCTI NP4FLCTX NP4DYSTN")
        | {"mds_updrs_4": optional("NP4TOT")},
        **_UNABLE_TO_RATE,
    ),
    _form({"schwab_england": "MSEADLG"}),
]

_MOCA = """
    MCAALTTM MCACUBE MCACLCKC MCACLCKN MCACLCKH MCALION MCARHINO MCACAMEL MCAFDS MCABDS MCAVIGIL MCAVF MCAREC1 MCAREC2
    MCAREC3 MCAREC4 MCAREC5 MCADATE MCAMONTH MCAYR MCADAY MCAPLACE MCACITY MCASER7 MCASNTNC MCAABSTR"""
_HVLT_T_SCORES = items(
    (f"hvlt_{name}_t" for name in ("recall", "delayed", "retention", "discrimination")),
    (optional(f"DVT_{name}") for name in ("TOTAL_RECALL", "DELAYED_RECALL", "RETENTION", "RECOG_DISC_INDEX")),
)
_COGNITION = [
    _form(items(cognition.MOCA, _MOCA) | {"moca": "MCATOT"}),
    _form(items(cognition.HVLT, "HVLTRT1 HVLTRT2 HVLTRT3 HVLTRDLY HVLTREC HVLTFPRL HVLTFPUN") | _HVLT_T_SCORES),
    _form(
        items(cognition.BENTON, (f"BJLOT{n}" for n in range(1, 31)))
        | {"benton": "JLO_TOTRAW", "benton_scaled": optional("DVS_JLO_MSSAE")}
    ),
    _form(
        {name: name.upper().replace("_", "") for name in cognition.LNS}
        | {"lns": "LNS_TOTRAW", "lns_scaled": optional("DVS_LNS")}
    ),
    _form(
        {
            "semantic_fluency": "VLTANIM",
            "semantic_fluency_t": optional("DVT_SFTANIM"),
            "fluency_vegetables": optional("VLTVEG"),
            "fluency_fruit": optional("VLTFRUIT"),
        }
    ),
    _form({"sdmt": "SDMTOTAL", "sdmt_t": optional("DVT_SDM")}),
    _form(
        {
            "cognitive_state": "COGSTATE",
            "cognitive_decline": optional("COGDECLN"),
            "cognitive_disability": optional("FNCDTCOG"),
        }
    ),
]

_GDS = """
    GDSSATIS GDSDROPD GDSEMPTY GDSBORED GDSGSPIR GDSAFRAD GDSHAPPY GDSHLPLS GDSHOME GDSMEMRY GDSALIVE GDSWRTLS GDSENRGY
    GDSHOPLS GDSBETER"""
_RBDSQ = """
    DRMVIVID DRMAGRAC DRMNOCTB SLPLMBMV SLPINJUR DRMVERBL DRMFIGHT DRMUMV DRMOBJFL MVAWAKEN DRMREMEM SLPDSTRB
    STROKE HETRA PARKISM RLS NARCLPSY DEPRS EPILEPSY BRNINFM CNSOTH"""
_QUIP = "TMGAMBLE CNTRLGMB TMSEX CNTRLSEX TMBUY CNTRLBUY TMEAT CNTRLEAT TMTORACT TMTMTACT TMTRWD"
_NON_MOTOR = [
    _form(items(non_motor.GDS, _GDS)),
    _form(items(non_motor.STAI, (f"STAIAD{n}" for n in range(1, 41)))),
    # A 9 is catheter use up to item 21, which scores 3, and "not applicable" after it.
    _form({f"scopa_aut_{n}": coded(f"SCAU{n}", {"9": 3 if n <= 21 else 0}) for n in range(1, 26)}),
    _form(items(non_motor.RBDSQ, _RBDSQ)),
    _form(items(non_motor.EPWORTH, (f"ESS{n}" for n in range(1, 9)))),
    _form(items(non_motor.QUIP, _QUIP)),
    _form(items(non_motor.UPSIT, (f"SCENT_{n:02}_CORRECT" for n in range(1, 41))) | {"upsit": "TOTAL_CORRECT"}),
]

_REGIONS = ("CAUDATE_L", "CAUDATE_R", "PUTAMEN_L", "PUTAMEN_R")
_SPELT_OUT = {"Baseline Collection": "BL", "Screening Visit": "SC"} | {
    f"Visit {n:02}": f"V{n:02}" for n in range(1, 24)
}
_SAMPLE = {"participant": "PATNO", "label": coded("CLINICAL_EVENT", _SPELT_OUT), "prefer_latest": "RUNDATE"}
_RESULT = {**_SAMPLE, "measure": "TESTNAME", "value": "TESTVALUE"}
_E4_COPIES = {"e4/e4": 2, "e4/e?": 1, "e?/e4": 1, "e?/e?": 0}
_MARKERS: list[Entry] = [
    _form(
        items(markers.SBR, ([f"DATSCAN_{region}", region] for region in _REGIONS)),
        time=[optional("DATSCAN_DATE"), optional("SCAN_DATE")],
    ),
    _form(items(markers.SBR_WHITE_MATTER, (f"{region}_REF_CWM" for region in _REGIONS)), time=optional("DATSCAN_DATE")),
    # RUNDATE dates the assay, not the visit. The other names of these analytes are other assays.
    {
        **_RESULT,
        "where": {"TYPE": "Cerebrospinal Fluid"},
        "unit": "UNITS",
        "measures": {
            "csf_alpha_synuclein": "CSF Alpha-synuclein",
            "csf_abeta42": "ABeta 1-42",
            "csf_total_tau": "tTau",
            "csf_phospho_tau": "pTau",
            "csf_haemoglobin": "CSF Hemoglobin",
            "csf_nfl": "NFL",
        },
    },
    {**_RESULT, "where": {"TYPE": "Serum"}, "unit": "UNITS", "measures": {"serum_nfl": "NfL"}},
    {**_RESULT, "where": {"TYPE": "DNA"}, "measures": {"apoe_e4": coded("APOE Genotype", _E4_COPIES)}},
    {
        **_SAMPLE,
        "measures": {"csf_seed_amplification": coded("SAA_Status", {"Positive": 1, "Negative": 0, "Inconclusive": ""})},
    },
]

_LEDD_LOG = {
    "name": "drugs",
    "participant": "PATNO",
    "drug": "LEDTRT",
    "strength": "LEDDOSSTR",
    "strength_mg": "LEDDSTRMG",
    "units_per_dose": "LEDDOSE",
    "doses_per_day": "LEDDOSFRQ",
    "reported_ledd": "LEDD",
    "start": "STARTDT",
    "stop": "STOPDT",
    "only_parkinsons_drugs": True,
}

_VISIT_MONTHS = {f"V{n:02}": month for n, month in enumerate([3, 6, 9, *range(12, 60, 6), *range(60, 193, 12)], 1)}
_REMOTE_MONTHS = {"R01": 6} | {f"R{n:02}": _VISIT_MONTHS[f"V{n:02}"] + 6 for n in (4, 6, 8, 10, *range(12, 21))}

PPMI = Mapping.model_validate(
    {
        "source": "ppmi",
        "month_only": True,
        "complete_medication_log": True,
        "skip_blank_forms": True,
        "newest_file_wins": True,
        # These have the headers of the tables below, but other contents.
        "ignore_files": ["Deprecated_*", "Pilot_*", "Remote_*", "FOUND_*", "Olfactory_UPSIT*"],
        "schedule": {
            "months": {"BL": 0} | _VISIT_MONTHS | _REMOTE_MONTHS,
            "fold": dict.fromkeys(["SCBL", "RS1", "SC"], "BL"),
            "not_visits": ["LOG", "ED", "AUT", "CONSENT", "RANDOM", "OL*"],
        },
        "tables": [*_PEOPLE, *_MOTOR, *_COGNITION, *_NON_MOTOR, *_MARKERS, _LEDD_LOG, *LEGACY, CURATED],
    }
)
