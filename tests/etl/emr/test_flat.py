"""REDCap, hospitals' own tables, draft mappings and public samples."""

import re
from pathlib import Path

import pytest

from nigra.errors import InputError
from nigra.etl.ingest import ingest, load_mapping
from nigra.workspace import Workspace

LONG = """
source = "study"
layout = "redcap"
[[tables]]
participant = "record_id"
sex = "sex"
[[tables]]
participant = "record_id"
time = "visit_date"
has_dbs = { column = "therapy___2", codes = { Checked = true, Unchecked = false } }
[[tables]]
participant = "record_id"
time = "visit_date"
where = { redcap_repeat_instrument = "exam" }
med_state = "state"
measures.updrs_18 = "speech"
"""
DICTIONARY = """\
Variable / Field Name,Field Label,"Choices, Calculations, OR Slider Labels"
record_id,Record ID,
visit_date,Date of visit,
sex,Sex at birth,"0, Female | 1, Male"
state,State,"1, OFF | 2, ON"
speech,Speech,"0, Normal | 1, Slight, but clear | 2, Mild"
park_med_name,Drug,"1, Sinemet 25/100 | 2, Azilect 1 mg"
park_med_name_2,Second drug,"1, Sinemet 25/100 | 2, Azilect 1 mg"
"""
RAW = """\
record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,visit_date,therapy___2,state,speech
7,baseline_arm_1,,,0,2020-01-10,0,,
7,baseline_arm_1,exam,1,,,,1,2
7,baseline_arm_1,exam,2,,,,2,1
7,year_1_arm_1,,,,2021-01-10,1,,
7,year_2_arm_1,,,,,0,,
"""
LABELLED = """\
Record ID,Event Name,Repeat Instrument,Repeat Instance,Sex at birth,Date of visit,therapy___2,State,Speech
7,Baseline,,,Female,2020-01-10,Unchecked,,
7,Baseline,Exam,1,,,,OFF,Mild
7,Baseline,Exam,2,,,,ON,"Slight, but clear"
7,Year 1,,,,2021-01-10,Checked,,
7,Year 2,,,,,Unchecked,,
"""


@pytest.mark.parametrize(
    "export", [RAW, LABELLED, RAW.replace(",0,2020", ",0.0,2020").replace("visit_date", "Visit Date")]
)
def test_redcap_long(read, export):
    study = read({"data.csv": export, "dictionary.csv": DICTIONARY}, LONG)
    assert study.values("updrs_18") == {("2020-01-10", "off"): 2, ("2020-01-10", "on"): 1}
    assert (study.people["7"]["sex"], study.people["7"]["dbs_years"]) == ("female", pytest.approx(366 / 365.25))
    assert study.source.files.filter(file="data.csv").select("rows_used", "rows_rejected").row(0) == (4, 0)


WIDE = """
source = "study"
layout = "redcap"
[[tables]]
participant = "record_id"
time = "date{n}"
measures.moca = "moca{n}"
[[tables]]
participant = "record_id"
drug = "park_med_name{n}"
doses_per_day = "park_med_times{n}"
start = "date_1"
stop = "date_2"
"""
SLOTS = "record_id,date_1,moca_1,date_2,moca_2,date_3,moca_3,"
SLOTS += "park_med_name,park_med_times,park_med_name_2,park_med_times_2\n"
SLOTS += "7,2020-01-10,28,2021-01-10,26,,,1,3,2,1\n"


@pytest.mark.parametrize(("others", "ledd"), [({"dictionary.csv": DICTIONARY}, 400), ({}, None)])
def test_redcap_wide_and_its_pick_list(read, others, ledd):
    study = read({"data.csv": SLOTS} | others, WIDE)
    assert (study.values("moca"), study.column("ledd")) == ({"2020-01-10": 28, "2021-01-10": 26}, [ledd] * 2)


def test_a_form_that_was_not_exported_is_refused(read):
    with pytest.raises(InputError, match="table 2"):
        read({"data.csv": SLOTS.replace("park_", "")}, WIDE)


ORDERS = """
source = "ward"
time_unit = "{}"
[[tables]]
participant = "id"
time = "day"
measures.moca = "moca"
[[tables]]
participant = "id"
drug = "drug"
strength = "strength"
directions = "frequency"
start = "start"
stop = "stop"
"""


@pytest.mark.parametrize(
    ("unit", "day", "order", "ledd"),
    [
        ("date", "2150-03-02", "Carbidopa-Levodopa (25-100),25mg/100mg Tablet,,2150-03-01,2150-03-09", None),
        ("date", "2150-03-02", "Carbidopa-Levodopa CR (50-200),50mg/200mg Tablet,BID,2150-03-01,2150-03-09", 300),
        ("days", "1", "CARBIDOPA-LEVODOPA 25-100 MG PO TABS,,4x Daily AC & HS,-2,5", 400),
        ("days", "1", "ROPINIROLE,0,,-2,5", None),
    ],
)
def test_ward_orders(read, unit, day, order, ledd):
    files = {"a.csv": f"id,day,moca\n1,{day},20\n", "b.csv": f"id,drug,strength,frequency,start,stop\n1,{order}\n"}
    assert read(files, ORDERS.format(unit)).column("ledd") == [ledd]


@pytest.mark.parametrize("words", [["ingest"], ["score", "--out", "scores.csv"]])
def test_a_draft_mapping_holds_no_cell_and_can_be_finished(tmp_path, run, words):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/visits.csv").write_text(
        "Clinic of Ada\nPatient ID;Visit date;MoCA;UPDRS 3;MDS-UPDRS Part II\nA77;2020-01-10;28;31;9\n"
    )
    (tmp_path / "raw/headless.csv").write_text("Ada,2020-01-10,28\nBea,x,y\n")
    done = run(tmp_path, "nigra", *words, "raw", code=1)
    assert (done.stdout, done.stderr.count("\n"), done.stderr.count(". ")) == ("", 1, 0)
    draft = Path(re.search(r"/\S+\.toml", done.stderr)[0])
    assert not re.search("Ada|Bea|A77|2020", draft.read_text())
    finished = draft.read_text().replace("# measures.updrs_3", "measures.mds_updrs_3")
    draft.write_text(finished)
    workspace = Workspace(tmp_path / "nigra-workspace")
    with pytest.raises(InputError, match="draft-2"):
        ingest(workspace, [tmp_path / "raw"])
    assert draft.read_text() == finished
    (tmp_path / "raw/visits.csv").rename(tmp_path / "raw/visits (1).csv")
    _, (source,) = ingest(workspace, [tmp_path / "raw"], load_mapping(draft))
    assert dict(source.observed().select("concept", "value").rows()) == {
        "moca": 28,
        "mds_updrs_2": 9,
        "mds_updrs_3": 31,
    }


@pytest.mark.parametrize(
    ("sample", "people", "visits"),
    [
        ("omop_synthea27nj", 28, 1779),
        ("fhir_smart_bulk", 11, 415),
        ("fhir_cumulus", 50, 0),
        ("fhir_hl7_examples", 1, 0),
    ],
)
def test_public_samples_load_and_have_no_parkinsons(reference, tmp_path, sample, people, visits):
    _, (source,) = ingest(Workspace.create(tmp_path), [reference / "data/emr_samples" / sample])
    assert (source.participants.height, source.visits.height, source.medications.height) == (people, visits, 0)
    assert "patient" not in source.participants["cohort"]
    assert source.visits["ledd_known"].sum() == 0


EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_ucsd_example(reference, harmonised):
    source = harmonised(reference / "data/emr_samples/flat_ucsd_pd", load_mapping(EXAMPLES / "ucsd.toml"))
    ledd = {key.removeprefix("ucsd:sub-pd"): dose for key, dose in source.visits["participant_id", "ledd"].rows()}
    assert len(ledd) == 15
    assert [ledd[key] for key in ("11", "13", "16", "17")] == [300 + 100, 300 + 100 + 100, 300 + 100, 300 + 100 + 240]
    assert [ledd[key] for key in ("3", "5", "6", "9", "12", "14")] == [None] * 6


def test_the_example_of_a_site_s_codes():
    (table,) = (table for table in load_mapping(EXAMPLES / "omop.toml").tables if table.measures)
    assert {"mds_updrs_3", "moca"} <= table.measures.keys()
