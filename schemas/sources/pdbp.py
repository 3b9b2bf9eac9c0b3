"""PDBP's query-tool exports, by the element that ends each column's name."""

from nigra.schemas.instruments import cognition, mds_updrs, non_motor
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.parts import Entry, coded, items, optional

_MONTHS = range(6, 181, 6)
_VISIT: Entry = {
    "participant": "GUID",
    "label": coded("VisitTypPDBP", {f"Month {month}": f"{month} months" for month in _MONTHS}),
    "time": optional("VisitDate"),
    "age": [optional({"column": "AgeVal", "scale": 1 / 12}), optional("AgeYrs")],
}

_PREFIXED = """
    RcntCogImprmntScore HallucPsychosScore DrpssMoodScore AnxsMoodScore ApathyScore DopmnDysregSyndScore SleepProbScore
    DaytmSleepScore PainOthrSensScore UrnryProbScore ConstipProbScore LiteHeadStndngScore FatigueScore
    SpeechScore SlivaDroolScore ChwngSwllwngScore EatingTskScore DressingScore HygieneScore HandwritingScore
    HobbieOthrActScore TurngBedScore TremorScore GttngOutBedScore WlkngBalanceScore FreezingScore
    FreeFlowSpeechScore FacialExprScore NeckRigidScore RUERigidScore LUERigidScore RLERigidScore LLERigidScore
    FingerTppngRteHndScore FingerTppngLftHndScore RteHndScore LftHndScore ProntSupnRtHndMvmtScr - - LftFtToeTppngScore
    LegAgiltyRteLegScore LegAgiltyLftLegScore ArisingFrmChrScore GaitScore FreezingGaitScore PostrlStabltyScore
    PostureScore GlblSpontntyMvmntScore PostrlTremorRtHndScore PostrlTremrLftHndScore KineticTremrRtHndScore
    KineticTremrLftHndScr RestTremorAmpRUEScore RestTremorAmpLUEScore RestTremorAmpRLEScore RestTremorAmpLLEScore
    RestTremrAmpLipJawScr ConstncyRestTremrScore
    TmSpntDyskScore FuncImpactDyskScore TmSpntOffStateScore FuncImpactFluctScore ComplxtyMtrFluctScore
    PainflOffStatDystnaScr"""
# The source's totals are left unread: some appear to include Hoehn and Yahr, or Part IV.
_MDS_UPDRS = items(mds_updrs.ITEMS, (f"MDSUPDRS{name}" for name in _PREFIXED.split())) | {
    "mds_updrs_3_6b": "PronatSupinLftHndMvmntScore",
    "mds_updrs_3_7a": "RteFtToeTppngScore",
    "hoehn_yahr": "MDSUPDRSHoehnYahrStageScore",
}
_MED_STATE = [
    coded("MDSUPDRSPtClinStatePrknsnMdInd", {"0": "off", "1": "on"}),
    coded("MDSUPDRSPtntPrknsnMedInd", {"0": "untreated", "No": "untreated", "1": "unknown", "Yes": "unknown"}),
]

_MOCA = "VisuospatialExec Naming Digits Letters Serial7 LangRepeat LangFluency Abstraction DelydRecall Orient"
_EPWORTH = (
    "SittingReading WatchingTV SittingInactive PassengerInCar LyingDownToRest SittingTalking SittingLunchNoAlc "
    "DozingInTraffc"
)
_LOW_EDUCATION = dict.fromkeys(["Never*", "*Grade*", "High school*", "GED*"], True)
_HIGH_EDUCATION = dict.fromkeys(["Some college*", "*degree*"], False)
_OTHER_DIAGNOSES = ["*Lewy*", "*Atrophy*", "*Palsy*", "Corticobasal*", "Other*", "Essential*"]

_TABLES: list[Entry] = [
    {
        **_VISIT,
        "sex": coded(
            "GenderTypPDBP", {"1": "female", "2": "male"} | dict.fromkeys(["222", "555", "999", "Not*", "Un*"], "")
        ),
        "low_education": coded("EduLvlUSATypPDBP", _LOW_EDUCATION | _HIGH_EDUCATION | {"*": ""}),
    },
    {
        "participant": "GUID",
        # A case has Parkinson's only by diagnosis.
        "cohort": [
            coded("InclusnXclusnCntrlInd", {"2": "control", "1": "", "Case": ""}),
            coded(
                "NeuroExamPrimaryDiagnos",
                {"Parkinson*s disease*": "patient"} | dict.fromkeys(_OTHER_DIAGNOSES, "other") | {"*": ""},
            ),
        ],
    },
    {**_VISIT, "measures": _MDS_UPDRS, "med_state": _MED_STATE, "unrated": ["555"]},
    # The source's total holds the education point uncapped.
    {
        **_VISIT,
        "measures": items(cognition.MOCA_SECTIONS, (f"MOCA_{name}" for name in _MOCA.split()))
        | {"moca": coded("MOCA_Total", {"31": 30})},
    },
    {**_VISIT, "measures": {"schwab_england": "UPDRStScaleSchEngDalLivScl"}},
    {
        **_VISIT,
        "measures": items(non_motor.EPWORTH, (f"ESS_{name}" for name in _EPWORTH.split()))
        | {"epworth": "ESS_TotalScore"},
    },
    {
        **_VISIT,
        "measures": items(non_motor.UPSIT_BOOKLETS, (optional(f"UPennSITBk{n}Scr") for n in range(1, 5)))
        | {"upsit": "UPennSITTotal"},
    },
    {**_VISIT, "measures": {"hamilton_depression": "HDRSTotScore"}},
    {**_VISIT, "measures": {"hamilton_anxiety": "HAM_A_TotalScore"}},
    {
        **_VISIT,
        # A Parkinson's drug that the pick list lacks may be among the other medications.
        "drug": ["MedctnPriorConcomPD", "MedctnPriorConcomName"],
        "for_parkinsons": coded("MedctnPriorConcomPD", {"*": True}),
        "dose": "MedctnPriorConcomDoseMsrTxt",
        "dose_unit": coded("MedctnPriorConcomDoseUoM", {"Unknown": "", "Other*": ""}),
        "directions": coded("MedctnPriorConcomFreqTxt", {"Other*": ""}),
    },
    # Whether this form's dose is of one pill or of one intake is not documented, so its LEDD stays unknown.
    {**_VISIT, "drug": "MedctnPriorConcomPDBPTyp1", "only_parkinsons_drugs": True},
]

PDBP = Mapping.model_validate(
    {
        "source": "pdbp",
        "layout": "pdbp",
        "skip_blank_forms": True,
        "schedule": {
            "months": {"Baseline": 0} | {f"{month} months": month for month in _MONTHS},
            "fold": {"Screening": "Baseline"},
        },
        "tables": _TABLES,
    }
)
