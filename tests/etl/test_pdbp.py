"""The traps of PDBP's exports and of AMP-PD's tables."""

import polars as pl
import pytest

from nigra.errors import InputError
from nigra.etl.harmonise import harmonise
from nigra.etl.ingest import ingest, read_sources
from nigra.etl.load import load_cohort
from nigra.etl.read.files import find_files
from nigra.workspace import Workspace


def export(form, elements, *rows, keys=("GUID", "VisitTypPDBP")):
    names = [f"{form}.Required Fields.{key}" for key in keys] + [f"{form}.{element}" for element in elements]
    lines = [",".join(["Study ID", "Dataset", *names]), *(f",,{row}" for row in rows)]
    return "".join(f"{line}\n" for line in lines)


GAIT = [
    f"Part III: Motor Examination.MDSUPDRS{name}"
    for name in ("GaitScore", "PostureScore", "NeckRigidScore", "PtntPrknsnMedInd", "PtClinStatePrknsnMdInd")
]
DOSE = ["MedctnPriorConcomDoseMsrTxt", "MedctnPriorConcomDoseUoM", "MedctnPriorConcomFreqTxt"]
DRUGS = [f"Parkinson's Disease Medications.{name}" for name in ["MedctnPriorConcomPD", *DOSE]]
OTHERS = [f"Other Medications.{name}" for name in ["MedctnPriorConcomName", *DOSE]]
SINEMET = '"Carbidopa/levodopa (Atamet, Sinemet)",25/100,mg,TID'
AZILECT = "Rasagiline (Azilect),1,mg,QD"


def test_continuation_rows_belong_to_the_record_above(read):
    rows = [
        f"PD1,Baseline,aspirin,81,mg,QD,{SINEMET}",
        f",,,,,,{AZILECT}",
        ",,statin,20,mg,QD,,,,",
        "PD1,6 months,,,,,,,,",
    ]
    rows += [f"PD1,Month 12,,,,,{AZILECT}", ',,,,,,"Carbidopa/levodopa (Atamet, Sinemet)",1.5 tabs,NA,TID']
    pdbp = read({"a.csv": export("PriorAndConcomitantMeds", OTHERS + DRUGS, *rows)})
    assert pdbp.column("label") == ["Baseline", "6 months", "12 months"]
    assert pdbp.column("years") == [0, 0.5, 1]
    assert (pdbp.column("ledd"), pdbp.column("ledd_known")) == ([400, 0, None], [400, 0, 100])


def test_a_parkinsons_drug_among_the_other_medications_counts(read):
    rows = [f"PD1,Baseline,aspirin,81,mg,QD,{AZILECT}", ",,Rytary,245,mg,QID,,,,", ",,statin,20,mg,QD,,,,"]
    pdbp = read({"a.csv": export("PriorAndConcomitantMeds", OTHERS + DRUGS, *rows)})
    assert pdbp.column("ledd") == [590]
    assert pdbp.source.files.select("rows_read", "rows_used", "rows_ignored").row(0) == (3, 2, 1)


@pytest.mark.parametrize(
    ("first", "second", "ledd"),
    [
        (f"PD1,Screening,{SINEMET}", f"PD1,Baseline,{AZILECT}", 100),
        (f"PD1,Screening,{SINEMET}", "PD1,Baseline,,,,", 0),
        (f"PD1,Baseline,{SINEMET}", f"PD1,Baseline,{SINEMET}", 300),
        (f"PD1,Baseline,{SINEMET}", f"PD1,Baseline,{AZILECT}", None),
    ],
)
def test_two_lists_of_one_visit_are_never_added(read, first, second, ledd):
    files = {f"{n}.csv": export("PriorAndConcomitantMeds", DRUGS, row) for n, row in enumerate((first, second))}
    assert read(files).column("ledd") == [ledd]


def test_a_damaged_records_drugs_never_go_to_the_person_above(read):
    text = export("PriorAndConcomitantMeds", DRUGS, *(f"PD{n},Baseline,{AZILECT}" for n in range(10, 30)))
    with pytest.raises(InputError, match="no usable id on line 22"):
        read({"a.csv": f"{text}1,set,,,{SINEMET}\n,,,,{SINEMET}\n"})
    with pytest.raises(InputError, match="whose drug it is"):
        read({"a.csv": f"{text}1,set,PD2,Baseline,extra,{AZILECT}\n,,,,{SINEMET}\n"})


def test_a_flattened_export(read):
    repeats = [f"{name}_{number}" for number in (1, 2) for name in DRUGS]
    text = export(
        "PriorAndConcomitantMedsV1.0", repeats, f"PD1,Baseline,{SINEMET},{AZILECT}", f"PD1,6 months,{AZILECT},,,,"
    )
    assert read({"a.csv": text}).column("ledd") == [400, 100]


def test_joined_forms(read):
    left = export("MDS_UPDRS", GAIT, "PD1,Baseline,1,1,1,No,", "PD2,Baseline,2,1,1,No,").splitlines()
    right = export("UnivOfPennSmellIdenTest", ["UPSIT.UPennSITTotal"], "PD1,Baseline,30", ",,").splitlines()
    rows = zip(["GUID", "PD1", "PD2"], left, right, strict=True)
    pdbp = read({"a.csv": "".join(",".join(row) + "\n" for row in rows)})
    assert pdbp.source.observed(["upsit"]).select("visit_id", "value").rows() == [("pdbp:PD1:Baseline", 30)]
    assert pdbp.source.observed(["mds_updrs_3_10"])["value"].sort().to_list() == [1, 2]


@pytest.mark.parametrize(("yes", "off", "on"), [("Yes", "OFF", "ON"), (1, 0, 1)])
def test_two_rows_of_a_visit_keep_their_states_and_555_is_no_score(read, yes, off, on):
    rows = [f"PD1,12 months,3,1,555,{yes},{off}", f"PD1,12 months,1,1,2,{yes},{on}", f"PD1,6 months,2,1,1,{yes},"]
    pdbp = read({"a.csv": export("MDS_UPDRS", GAIT, *rows)})
    assert pdbp.values("mds_updrs_3_10") == {
        ("12 months", "off"): 3,
        ("12 months", "on"): 1,
        ("6 months", "unknown"): 2,
    }
    assert pdbp.values("mds_updrs_3_3a") == {("12 months", "on"): 2, ("6 months", "unknown"): 1}
    assert pdbp.column("ledd") == [None, None]


@pytest.mark.parametrize("values", [("0.9", "1"), ("9", "10"), ("0.9", "1.0"), ("0.90", "1.00"), ("9e-1", "1e0")])
def test_schwab_and_england_becomes_a_percent(read, values):
    rows = [f"PD1,Baseline,{values[0]}", f"PD1,6 months,{values[1]}"]
    pdbp = read({"a.csv": export("ModSchwabAndEnglandScale", ["Scale Score.UPDRStScaleSchEngDalLivScl"], *rows)})
    assert pdbp.values("schwab_england") == {"Baseline": 90, "6 months": 100}


def test_people(read):
    ids = range(1, 5)
    demographics = [
        "PD1,Baseline,64,774,1,8th Grade",
        "PD2,Baseline,60 - 69,,2,",
        "PD3,Baseline,90+,,Not reported,",
        "PD4,Baseline,60 - 69,,Female,",
    ]
    diagnoses = [
        "PD1,Baseline,Case,Parkinson's Disease Dementia",
        "PD2,Baseline,Case,Multisystem Atrophy",
        "PD3,Baseline,1,",
        "PD4,Baseline,2,",
    ]
    files = {
        "a.csv": export(
            "Demographics",
            ["Demographics.GenderTypPDBP", "Demographics.EduLvlUSATypPDBP"],
            *demographics,
            keys=("GUID", "VisitTypPDBP", "AgeYrs", "AgeVal"),
        ),
        "b.csv": export(
            "NeurologicalExam",
            ["Neurological Examination.InclusnXclusnCntrlInd", "Neurological Examination.NeuroExamPrimaryDiagnos"],
            *diagnoses,
        ),
        "c.csv": export("MoCA", ["MoCA.MOCA_Total"], *(f"PD{n},Baseline,31" for n in ids)),
    }
    pdbp = read(files)
    facts = [[person[key] for key in ("sex", "baseline_age", "cohort")] for person in pdbp.people.values()]
    assert facts == [
        ["female", 64.5, "patient"],
        ["male", None, "other"],
        [None, None, None],
        ["female", None, "control"],
    ]
    assert "banded" in pdbp.codes
    assert pdbp.values("moca") == {"Baseline": 30}


AMP_EXAMS = """participant_id,GUID,visit_name,visit_month,code_upd2310_gait,upd2310_gait,code_upd2303a_rigidity_neck,\
code_upd2301_speech_problems,upd23a_medication_for_pd,upd23b_clinical_state_on_medication
PP-1,,SC,-1,2,Mild,1,1,No,
PP-1,,M0,0,1,Slight,1,1,No,
PP-1,,M12,12,3,Moderate,1,1,Yes,Off
PP-1,,M12#2,12,1,Slight,1,1,Yes,On
PP-1,,M24,24,2,Mild,1,1,Yes,
"""


def test_amp_pd(read):
    people = "participant_id,GUID,visit_name,visit_month,age_at_baseline,sex\nPP-1,,LOG,,61,Female\n"
    amp = read({"MDS_UPDRS_Part_III.csv": AMP_EXAMS, "Demographics.csv": people})
    assert amp.values("mds_updrs_3_10") == {
        ("M0", "untreated"): 1,
        ("M12", "off"): 3,
        ("M12", "on"): 1,
        ("M24", "unknown"): 2,
    }
    assert (amp.column("age"), amp.column("ledd")) == ([61, 62, 63], [0, None, None])


@pytest.mark.parametrize("order", [("amp", "ppmi"), ("ppmi", "amp")])
def test_a_person_in_two_sources_is_one_person(tmp_path, order):
    files = {
        "amp": AMP_EXAMS + "BF-7,,M0,0,1,Slight,1,1,No,\n",
        "ppmi": "PATNO,EVENT_ID,INFODT,MSEADLG\n1,BL,01/2012,90\n",
    }
    workspace = Workspace.create(tmp_path / "workspace")

    def ingested(text):
        (tmp_path / "a.csv").write_text(text)
        snapshot = ingest(workspace, [tmp_path / "a.csv"])[0]
        counts = "SELECT participant_id, source, count(*) FROM visits JOIN participants USING (participant_id)"
        return snapshot.query(f"{counts} GROUP BY ALL ORDER BY ALL").rows(), snapshot.query("FROM holdout")

    ingested(files[order[0]])
    people, sides = ingested(files[order[1]])
    assert people == [("amp_pd:BF-7", "amp_pd", 1), ("ppmi:1", "ppmi", 1)]
    assert sides.height == 2
    people, _ = ingested(files["ppmi"].replace("\n1,", "\n2,"))
    assert people == [("amp_pd:BF-7", "amp_pd", 1), ("ppmi:1", "amp_pd", 3), ("ppmi:2", "ppmi", 1)]


def test_a_dated_visit_joins_a_history_that_has_no_dates(tmp_path):
    smell, workspace = ["UPSIT.UPennSITTotal"], Workspace.create(tmp_path / "workspace")
    (tmp_path / "a.csv").write_text(export("UPSIT", smell, "PD1,Baseline,30"))
    history = load_cohort(ingest(workspace, [tmp_path / "a.csv"])[0], "pdbp", pl.Series(["pdbp:PD1"]))
    new = export("UPSIT", smell, "PD1,12 months,2020-03-01,25", keys=("GUID", "VisitTypPDBP", "VisitDate"))
    (tmp_path / "a.csv").write_text(new)
    (extract,) = read_sources(find_files([tmp_path / "a.csv"]), None)
    assert harmonise(extract, "jost2023", history).visits["years"].to_list() == pytest.approx([0, 1], abs=0.01)
