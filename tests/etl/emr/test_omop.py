"""What goes wrong in real OMOP data."""

import pytest

from nigra.errors import InputError
from nigra.schemas.mapping_file import parse_mapping

CONCEPTS = {
    1: ("carbidopa 25 MG / levodopa 100 MG Oral Tablet", "197444"),
    2: ("carbidopa 50 MG / levodopa 200 MG Extended Release Oral Tablet", "308989"),
    19102489: ("carbidopa 25 MG / entacapone 200 MG / levodopa 100 MG Oral Tablet", "403851"),
    403851: ('Needle 1" long', "OMOP380324"),
    5: ("24 HR rotigotine 0.167 MG/HR Transdermal System", "722279"),
    6: ("amantadine hydrochloride 10 MG/ML Oral Solution", "849385"),
    7: ("levodopa", "6375"),
    8: ("Total score [MoCA]", "72172-0"),
    -9_000_000_000: ("rasagiline 1 MG Oral Tablet", "OMOP1"),
}
DAYS = ("2020-01-10", "2020-03-01", "2020-09-01")
BASE = {
    "PERSON.csv": "person_id,gender_concept_id,year_of_birth,month_of_birth\n1,8532.0,1950,\n",
    "visit_occurrence.csv": "person_id,visit_concept_id,visit_start_date\n"
    + "".join(f"1,9202,{day}\n" for day in DAYS),
    "CONCEPT.csv": "concept_id\tconcept_name\tconcept_code\n"
    + "".join(f"{key}\t{name}\t{code}\n" for key, (name, code) in CONCEPTS.items()),
    "drug_strength.csv": "drug_concept_id,ingredient_concept_id,amount_value\n1,7,100\n1,70,25\n",
}
SITE = 'source = "site"\nlayout = "omop"\n'


def exposure(concept, start="2020-01-01", end="2020-12-31", **others):
    dates = {"drug_exposure_start_date": start, "drug_exposure_end_date": end}
    return {"person_id": 1, "drug_concept_id": concept} | dates | others


def event(table, code, day=DAYS[0], concept=0, person=1, **others):
    date = "condition_start_date" if table == "condition" else f"{table}_date"
    return {"person_id": person, f"{table}_concept_id": concept, date: day, f"{table}_source_value": code} | others


MONTH = {"quantity": 90, "days_supply": 30}


@pytest.mark.parametrize(
    ("exposures", "ledd"),
    [
        ([exposure(1, **MONTH)], [300] * 3),  # once, though drug_strength has a row for each ingredient
        ([exposure(1, sig="2 tabs tid", **MONTH)], [600] * 3),
        ([exposure(2, **MONTH)], [450] * 3),  # the release form is only in the name
        ([exposure(19102489, sig="qid"), exposure(403851, sig="qid")], [532] * 3),  # a concept id is no RxCUI
        ([exposure(-9_000_000_000, sig="daily")], [100] * 3),
        ([exposure(5, **MONTH)], [121.2] * 3),  # a patch's quantity plays no part
        ([exposure(6, **MONTH)], [None] * 3),  # a liquid's is disputed
        ([exposure(1, quantity=0, days_supply=30)], [None] * 3),
        ([exposure(1, quantity=90, days_supply=0)], [None] * 3),
        ([exposure(1, quantity=90)], [None] * 3),  # the end date may be made up, so it gives no days
        ([exposure(0, drug_source_value="Sinemet 25/100", sig="tid")], [300] * 3),
        ([exposure(7, drug_source_value="Sinemet CR 50/200", sig="qhs")], [150] * 3),
        ([exposure(1, drug_source_value="00006064768", sig="tid")], [300] * 3),
        ([exposure(1, sig="tid"), exposure(0, start="2020-06-01", drug_source_value="8812")], [300, 300, None]),
        ([exposure(1, sig="at 8am and 8pm"), exposure(1, start="2020-01-02", **MONTH)], [200] * 3),  # order, dispensing
        ([exposure(1, end="2020-03-05", **MONTH), exposure(1, start="2020-02-25", **MONTH)], [300] * 3),  # early refill
        ([exposure(1, end="2020-02-25", **MONTH), exposure(1, start="2020-03-05", **MONTH)], [300] * 3),  # late refill
        ([exposure(1, end="2020-01-01", sig="tid"), exposure(5)], [None] * 3),  # the start, copied as the end
        ([exposure(1, end="2020-01-01", sig="tid"), exposure(1, start="2020-06-01", sig="qid")], [300, 300, 400]),
        ([exposure(1, end="2020-01-01", drug_type_concept_id=32818), exposure(5)], [121.2] * 3),
    ],
)
def test_doses(read, exposures, ledd):
    assert read(BASE | {"drug_exposure.csv": exposures}).column("ledd") == ledd


@pytest.mark.parametrize("day", ["10-Jan-2020", "43840", "2020-01-10 00:00:00"])
def test_a_score_finds_its_state_however_each_file_spells_the_day(read, day):
    files = {
        "measurement.csv": [event("measurement", "HY", day, value_as_number=2)],
        "observation.csv": [event("observation", "STATE", value_as_string="on")],
    }
    site = read(BASE | files, SITE + 'measures.hoehn_yahr = "HY"\nstate.code = "STATE"')
    assert site.values("hoehn_yahr") == {(DAYS[0], "on"): 2}


def test_headers_as_words(read):
    row = {key.replace("_", " ").title(): cell for key, cell in exposure(1, sig="tid").items()}
    assert read(BASE | {"drugs.csv": [row]}).column("ledd") == [300] * 3


def test_a_missing_vocabulary_is_pointed_out(read):
    files = BASE | {"measurement.csv": [event("measurement", "x", concept=8, value_as_number=26)]}
    assert "unknown_concept" in read({name: rows for name, rows in files.items() if name != "CONCEPT.csv"}).codes
    assert read(files | {"CONCEPT.csv": BASE["CONCEPT.csv"].replace("\n", "\r")}).values("moca") == {DAYS[0]: 26}


def test_the_method_is_recorded(read):
    site = read(BASE | {"drug_exposure.csv": [exposure(1, **MONTH)]})
    assert "dose_by_supply" in site.codes
    assert "days' supply" in site.source.medications["note"].item()


def test_scores_in_both_tables_by_concept_and_by_source_value(read):
    measurements = [
        event("measurement", "x", concept=8, value_as_number=26),
        event("measurement", "x", DAYS[2], concept=8, value_as_number=10, operator_concept_id=4171756),
        event("measurement", "77717-7", value_as_number=30),
    ]
    observations = [
        event("observation", "72172-0", DAYS[1], value_as_string="24"),
        event("observation", "x", "2020-04-04", 8),
    ]
    files = BASE | {"measurement.csv": measurements, "observation.csv": observations}
    site = read(files)
    assert (site.values("moca"), site.column("label")) == ({DAYS[0]: 26, DAYS[1]: 24}, list(DAYS))
    assert {"which_updrs", "censored"} <= site.codes
    assert site.values("updrs_3") == site.values("mds_updrs_3") == {}
    assert read(files, SITE + 'measures.mds_updrs_3 = "77717-7"').values("mds_updrs_3") == {(DAYS[0], "unknown"): 30}


def test_on_and_off_stay_apart(read):
    rows = [event("measurement", "M-OFF", value_as_number=40), event("measurement", "M-ON", value_as_number=20)]
    for hour, state, score in [(8, "Off", 41), (11, "On", 21)]:
        when = {"measurement_datetime": f"{DAYS[1]} {hour}:00"}
        rows.append(event("measurement", "M", DAYS[1], value_as_number=score, **when))
        rows.append(event("measurement", "S", DAYS[1], value_source_value=state, **when))
    mapping = SITE + 'state.code = "S"\nmeasures.mds_updrs_3 = { off = "M-OFF", on = "M-ON" }\nmeasures.updrs_3 = "M"'
    site = read(BASE | {"measurement.csv": rows}, mapping)
    assert site.values("mds_updrs_3") == {(DAYS[0], "off"): 40, (DAYS[0], "on"): 20}
    assert site.values("updrs_3") == {(DAYS[1], "off"): 41, (DAYS[1], "on"): 21}


@pytest.mark.parametrize(
    ("code", "concept", "cohort"),
    [
        *((code, 0, "patient") for code in ("G20", "g20.a1", "G20.11", "332.0", "49049000")),
        *((code, 0, "other") for code in ("G21.1", "332.1", "G20..00", "G200.", "G20.C", "381270")),
        ("local", 381270, "patient"),
    ],
)
def test_only_a_diagnosis_makes_a_patient(read, code, concept, cohort):
    files = {"condition.csv": [event("condition", code, concept=concept)], "drug.csv": [exposure(1, sig="tid")]}
    assert read(BASE | files).people["1"]["cohort"] == cohort


def test_time_runs_from_the_first_visit_with_parkinsons(read):
    conditions = [event("condition", "G20", day) for day in DAYS[1:]]
    procedures = [event("procedure", "61867", "2021-03-01"), event("procedure", "95983", "2021-06-01")]
    site = read(BASE | {"condition.csv": conditions, "procedure.csv": procedures})
    person = site.people["1"]
    assert site.column("label") == list(DAYS[1:])
    assert (person["sex"], person["dbs_years"]) == ("female", pytest.approx(365 / 365.25))
    assert person["baseline_age"] == pytest.approx(69.67, abs=0.01)
    assert read(BASE).people["1"]["cohort"] is None


def test_a_table_without_its_key_is_refused(read):
    with pytest.raises(InputError, match="no column person_id"):
        read(BASE | {"drug_exposure.csv": "drug_concept_id,drug_exposure_start_date\n1,2020-01-01\n"})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('measures.updrs3 = "A"', "did you mean 'updrs_3'"),
        ('measures = { moca = "A", gds = "A" }', "given twice"),
        ('state.answers = { 1 = "maybe" }', "state.answers"),
        ('[[tables]]\nparticipant = "id"', "take no tables"),
        ('score = "A"', "no such setting"),
    ],
)
def test_a_faulty_site_mapping(lines, message):
    with pytest.raises(InputError, match=message):
        parse_mapping((SITE + lines).encode(), "m.toml")
