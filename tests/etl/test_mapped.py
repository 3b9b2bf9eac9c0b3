"""Users' own tables."""

import pytest

from nigra.errors import InputError
from nigra.etl.ingest import read_sources
from nigra.etl.read.files import find_files
from nigra.schemas.mapping_file import parse_mapping

CLINIC = """
source = "clinic"
[[tables]]
participant = "id"
time = "date"
med_state = "state"
measures = { updrs_3 = "motor" }
[[tables]]
participant = "id"
drug = "drug"
start = "from"
stop = "to"
"""
VISITS = "id,date,state,motor\n1,2020-01-10,untreated,20\n1,2020-07-01,,\n1,2021-01-01,ON,15\n"


def prescribed(*rows):
    return "id,drug,from,to\n" + "".join(f"1,{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("rows", "ledd"),
    [
        (["Sinemet 25/100 tid,2020-01-10,", "aspirin 81 mg daily,2019-01-01,"], [0, 300, 300]),
        (["Sinemet 25/100 tid,2020-09-01,"], [0, 0, 300]),
        (["Sinemet 25/100 tid,2020-02-01,2020-05-01"], [0, None, None]),
        (["Sinemet 25/100 tid,2020-02-01,2020-07-10", "Sinemet 25/100 tid,2020-06-20,"], [0, 300, 300]),
        (["Sinemet 25/100 tid,2020-02-01,", "Sinemet 25/100 qid,2020-08-01,"], [0, 300, 400]),
        (["Sinemet 25/100 qam,2020-02-01,", "Sinemet 25/100 qhs,2020-08-01,"], [0, 100, 200]),
        (["ropinirole 8 mg daily,2020-02-01,", "ropinirole 4 mg daily,2020-02-01,"], [0, 240, 240]),
        (["ropinirole 2 mg tid,2020-02-01,", "ropinirole 4 mg tid,2020-08-01,"], [0, 120, None]),
        (["Sinemet 25/100 tid,2020-02-01,", "Sinemet 25/100 prn,2020-02-01,"], [0, 300, 300]),
    ],
)
def test_ledd_from_prescriptions(read, rows, ledd):
    assert read({"v.csv": VISITS, "p.csv": prescribed(*rows)}, CLINIC).column("ledd") == ledd


def test_a_first_prescription_starts_treatment_only_after_an_untreated_exam(read):
    files = {"v.csv": VISITS + "2,2020-01-10,ON,20\n", "p.csv": prescribed("Azilect 1 mg daily,2020-01-20,")}
    files["p.csv"] += "2,Azilect 1 mg daily,2020-01-10,\n"
    people = read(files, CLINIC).people
    assert [person["treatment_start_years"] for person in people.values()] == [pytest.approx(10 / 365.25), None]


@pytest.mark.parametrize(
    ("setting", "state", "ledd"),
    [("", "unknown", None), ("assume_state = 'untreated'", "untreated", 0), ("assume_state = 'off'", "off", None)],
)
def test_a_clinic_that_records_no_state(read, setting, state, ledd):
    clinic = read({"v.csv": "id,date,motor\n1,2020-01-10,20\n"}, setting + CLINIC.replace('med_state = "state"', ""))
    assert (clinic.values("updrs_3"), clinic.column("ledd")) == ({("2020-01-10", state): 20}, [ledd])


def test_of_the_stored_mappings_the_one_that_fits_best_is_taken(tmp_path):
    def mapping(name, *concepts):
        measures = "".join(f'measures.{concept} = "{concept}"\n' for concept in concepts)
        return parse_mapping(f'source = "{name}"\n[[tables]]\nparticipant = "id"\n{measures}'.encode(), "")

    (tmp_path / "a.csv").write_text("id,gds,moca\n1,3,28\n")
    files, known = find_files([tmp_path]), [mapping("a", "gds", "upsit"), mapping("b", "gds", "moca")]
    assert [extract.mapping.source for extract in read_sources(files, None, known=known)] == ["b"]
    with pytest.raises(InputError, match="could be from b and c"):
        read_sources(files, None, known=[*known, mapping("c", "moca")])


HEAD = 'source = "s"\ntime_unit = "years"\n'
TABLE = '[[tables]]\nparticipant = "id"\ntime = "t"\n'


def test_an_unreadable_cell_is_not_filled_in_like_an_empty_one(read):
    mapping = f'{HEAD}assume_state = "off"\n{TABLE}med_state = "state"\nledd = "ledd"\nmeasures.updrs_3 = "motor"'
    rows = "1,0,untreated,0,20\n1,1,ON (dyskinetic),300,15\n1,2,,400,25\n2,0,untreated,0,20\n2,1,,>1000,\n"
    source = read({"a.csv": "id,t,state,ledd,motor\n" + rows}, mapping)
    assert source.values("updrs_3") == {
        ("0 years", "untreated"): 20,
        ("1 years", "unknown"): 15,
        ("2 years", "off"): 25,
    }
    assert source.column("ledd") == [0, 300, 400, 0, None]


def test_a_ragged_prescription_leaves_its_owners_dose_unknown_and_invents_nobody(read):
    log = "drug,id,from,to\nAzilect 1 mg daily,1,2020-02-01,\nSinemet 25/100, 1 tab tid,1,2020-02-01,\n"
    clinic = read({"v.csv": VISITS, "p.csv": log}, CLINIC)
    assert (list(clinic.people), clinic.column("ledd")[1:]) == (["1"], [None, None])


@pytest.mark.parametrize(
    "row",
    [
        ",Sinemet 25/100 tid,2020-02-01,",
        "NULL,Sinemet,,",
        "1.2E+11,entacapone 200 mg tid,2020-02-01,",
        ",Sinemet 25/100, 1 tab tid,2020-02-01,",
    ],
)
def test_a_parkinsons_drug_with_no_owner_is_refused(read, row):
    with pytest.raises(InputError, match=r"p\.csv has a Parkinson's drug with no usable id on line 3"):
        read({"v.csv": VISITS, "p.csv": prescribed("Azilect 1 mg daily,2020-02-01,") + f"{row}\n"}, CLINIC)


@pytest.mark.parametrize("row", [",aspirin,2020-02-01,", ",Sinemet 25/100 prn,2020-02-01,", "Total,1 row,,"])
def test_an_ownerless_row_that_adds_to_no_dose_is_only_rejected(read, row):
    clinic = read({"v.csv": VISITS, "p.csv": prescribed("Azilect 1 mg daily,2020-02-01,") + f"{row}\n"}, CLINIC)
    assert (clinic.column("ledd"), clinic.source.files["rows_rejected"].sum()) == ([0, 100, 100], 1)


def test_a_mapping_can_leave_out_the_drugs_with_no_owner(read):
    log = prescribed("Azilect 1 mg daily,2020-02-01,") + ",Sinemet 25/100 tid,2020-02-01,\n"
    assert read({"v.csv": VISITS, "p.csv": log}, CLINIC + 'where.id = "?*"').column("ledd") == [0, 100, 100]


@pytest.mark.parametrize(
    ("cells", "state", "ledd", "codes"),
    [
        ("naive,0", "unknown", 0, {"unknown_code", "no_state"}),
        ("Unknown,0", "unknown", 0, {"no_state"}),
        ("naive,", "unknown", None, {"unknown_code", "no_state"}),
        ("naive,300", "unknown", 300, {"unknown_code", "no_state"}),
        ("treated,0", "unknown", None, {"treated_without_dose", "no_state"}),
        ("ON,0", "on", None, {"treated_without_dose"}),
        ("untreated,nil", "untreated", None, {"not_a_number"}),
        ("untreated,300", "unknown", 300, {"untreated_with_dose"}),
    ],
)
def test_a_cell_that_cannot_be_read_contradicts_nothing(read, cells, state, ledd, codes):
    roles = 'med_state = { column = "state", codes.treated = "unknown" }\nledd = "ledd"\nmeasures.updrs_3 = "motor"'
    source = read({"a.csv": f"id,t,motor,state,ledd\n1,0,20,{cells}\n"}, HEAD + TABLE + roles)
    assert (source.values("updrs_3"), source.column("ledd"), source.codes) == ({("0 years", state): 20}, [ledd], codes)


def test_an_unreadable_state_is_no_sign_of_treatment_or_of_its_absence(read):
    visits, log = VISITS.replace("2020-07-01,,", "2020-07-01,???,18"), prescribed("Sinemet 25/100 tid,2020-09-01,")
    clinic = read({"v.csv": visits, "p.csv": log}, CLINIC)
    assert (clinic.column("ledd"), clinic.codes) == ([0, None, 300], {"unknown_code", "no_state"})


def test_an_unreadable_state_yields_to_the_next_column(read):
    mapping = f'{HEAD}{TABLE}med_state = ["a", "b"]\nledd = "ledd"\nmeasures.moca = "moca"\noff.updrs_3 = "motor"'
    source = read({"a.csv": "id,t,a,b,ledd,moca,motor\n1,0,x,untreated,,28,20\n1,1,x,,0,28,25\n"}, mapping)
    assert source.values("updrs_3") == {("0 years", "untreated"): 20, ("1 years", "untreated"): 25}
    assert (source.column("ledd"), source.codes) == ([0, 0], {"unknown_code"})


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("ledd", "600 mg", 600),
        ("ledd", "612,5MG/day", 612.5),
        ("ledd", "1 200 mg", 1200),
        ("ledd", "0.6 g", "other_unit"),
        ("ledd", "600 mcg", "other_unit"),
        ("ledd", "200 mg tid", "other_unit"),
        ("ledd", "25/100", "not_a_number"),
        ("age", "61 yrs", 61),
        ("age", "61 months", "other_unit"),
        ("age", "101", 101),
        ("moca", "27/30", 27),
        ("moca", "12 out of 30", 12),
        ("moca", "20/22", "other_denominator"),
        ("moca", "31/30", "out_of_range"),
        ("moca", "12/30/2020", "not_a_number"),
        ("moca", "30-Dec", "not_a_number"),
        ("moca", "27 mg", "not_a_number"),
        ("hoehn_yahr", "2/3", "other_denominator"),
        ("schwab_england", "80%", 80),
        ("schwab_england", "80/100", 80),
        ("schwab_england", "0.8", "fraction"),
        ("serum_nfl", "1.5e1 PG/ML", 15),
        ("serum_nfl", "15 ng/mL", "other_unit"),
        ("speed", "120", 1.2),
        ("speed", "1.2 m/s", 1.2),
        ("speed", "3/4", "not_a_number"),
    ],
)
def test_a_number_with_its_unit_or_its_maximum(read, name, cell, expected):
    is_role = name in ("ledd", "age")
    entry = f'{"" if is_role else "measures."}{name} = {{ column = "x", scale = {0.01 if name == "speed" else 1} }}'
    mapping = f'{HEAD}concepts.speed = {{ unit = "m/s", maximum = 4 }}\n{TABLE}unrated = ["101"]\n{entry}'
    source = read({"a.csv": f"id;t;x\n1;0 years;{cell}\n"}, mapping)
    values = source.column(name) if is_role else source.values(name).values()
    outcome = [*filter(None, values), *source.source.findings.filter(severity="rejected")["code"]]
    assert outcome == [expected]


def test_a_unit_hides_no_ambiguous_comma(read):
    text, mapping = "id;t;x\n1;0;1,200 mg\n", f'{HEAD}{TABLE}ledd = "x"'
    assert read({"a.csv": text + "1;1;612.5 mg\n"}, mapping).column("ledd") == [1200, 612.5]
    with pytest.raises(InputError, match="decimals or thousands"):
        read({"a.csv": text}, mapping)


@pytest.mark.parametrize("role", ["daily_mg", "reported_ledd"])
def test_a_drugs_daily_dose_with_its_unit(read, role):
    log = "id,drug,from,to,x\n1,levodopa,2020-02-01,,600 mg\n"
    assert read({"v.csv": VISITS, "p.csv": log}, f'{CLINIC}{role} = "x"').column("ledd") == [0, 600, 600]


def test_a_file_is_read_by_every_table_that_it_holds(read):
    exams = "".join(
        f'{TABLE}where.state = "{code}"\nmed_state.constant = "{state}"\nmeasures.updrs_3 = "motor"\n'
        for code, state in (("a", "off"), ("b", "on"))
    )
    mapping = f'{HEAD}{exams}[[tables]]\nparticipant = "id"\nsex = "sex"'
    source = read({"a.csv": "id,t,sex,state,motor\n1,0,F,a,30\n1,0,F,b,20\n"}, mapping)
    assert source.values("updrs_3") == {("0 years", "off"): 30, ("0 years", "on"): 20}
    assert (source.people["1"]["sex"], source.codes) == ("female", set())


def test_tables_with_the_same_columns_are_told_apart_by_name_or_not_at_all(read):
    off, on = (f'{TABLE}med_state.constant = "{state}"\nmeasures.updrs_3 = "motor"\n' for state in ("off", "on"))
    files = {"off.csv": "id,t,motor\n1,0,30\n", "on.csv": "id,t,motor\n1,0,20\n"}
    assert read(files, f'{HEAD}{off}{on}file = "on*"').values("updrs_3") == {
        ("0 years", "off"): 30,
        ("0 years", "on"): 20,
    }
    with pytest.raises(InputError, match="fits two tables"):
        read(files, HEAD + off + on)


@pytest.mark.parametrize("entered", [("2020-01-01 09:00", "2020-01-01 3:00 PM"), ("2020-01-31", "2020-02-01"), (9, 10)])
def test_the_latest_entry_of_a_scaled_long_table(read, entered):
    mapping = f'{HEAD}{TABLE}prefer_latest = "entered"\nmeasure = "test"\nvalue = {{ column = "v", scale = 10 }}\n'
    text = f"id,t,entered,test,v\n1,0,{entered[1]},se,9\n1,0,{entered[0]},se,8\n"
    assert read({"a.csv": text}, f'{mapping}measures.schwab_england = "se"').values("schwab_england") == {"0 years": 90}


def test_long_and_wide_tables_agree(read):
    head = 'source = "s"\ntime_unit = "months"\n[[tables]]\nparticipant = "id"\ntime = "month"\nage = "age"\n'
    wide = read(
        {"a.csv": "id,month,age,r,l,mood\n1,6,60.5,1,2,3\n1,18,61.5,2,,4\n"},
        head + 'measures = { updrs_21_right = "r", updrs_21_left = "l", gds = "mood" }',
    )
    long = read(
        {
            "a.csv": "id,month,age,test,result\n1,6,60.5,R,1\n1,6,60.5,l,2\n1,6,60.5,mood,3\n"
            "1,18,61.5,r,2\n1,18,61.5,mood,4\n1,18,61.5,bmi,25\n"
        },
        head
        + 'measure = "test"\nvalue = "result"\nmeasures = { updrs_21_right = "r", updrs_21_left = "l", gds = "mood" }',
    )
    assert long.content() == wide.content()
    assert wide.values("updrs_21") == {("6 months", "unknown"): 3}
    assert (wide.column("years"), wide.people["1"]["baseline_age"]) == ([0.5, 1.5], 60)


def test_labels_with_a_schedule(read):
    mapping = 'source = "s"\nschedule.months = { Baseline = 0, "Year 1" = 12 }\n'
    mapping += '[[tables]]\nparticipant = "id"\nlabel = "visit"\nmeasures.gds = "gds"'
    study = read({"a.csv": "id,visit,gds\n1,year 1,3\n1,Baseline,2\n"}, mapping)
    assert (study.column("label"), study.column("years")) == (["Baseline", "Year 1"], [0, 1])


def test_a_label_that_recurs_does_not_merge_visits(read):
    mapping = 'source = "s"\n[[tables]]\nparticipant = "id"\nlabel = "kind"\ntime = "date"\nmeasures.gds = "gds"'
    assert (
        read({"a.csv": "id,kind,date,gds\n1,review,2020-01-01,3\n1,review,2021-01-01,2\n"}, mapping).column("label")
        == ["review"] * 2
    )


def test_facts_that_disagree_are_unknown(read):
    mapping = 'source = "s"\ntime_unit = "years"\n[[tables]]\nparticipant = "id"\n'
    mapping += 'time = "t"\nsex = "sex"\nmeasures.gds = "gds"'
    assert read({"a.csv": "id,t,sex,gds\n1,0,F,3\n1,1,M,2\n"}, mapping).people["1"]["sex"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("updrs_3 =", "updrs3 ="), "did you mean 'updrs_3'"),
        (("med_state", "state"), r"tables\.1\.state: no such setting"),
        (('time = "date"', ""), "needs a time"),
        (('stop = "to"', ""), "needs start and stop"),
        (('"clinic"', '"a:b"'), "source"),
        (('"clinic"', '"clinic"\nformat = 2'), "format"),
        (('"clinic"', '"clinic"\n[concepts.years]'), "is taken"),
        (('"state"', '{ column = "s", codes = { 1 = "yes" } }'), "must give off, on"),
        (('"clinic"', '"clinic'), "line 2"),
    ],
)
def test_a_faulty_mapping_says_where(change, message):
    with pytest.raises(InputError, match=message):
        parse_mapping(CLINIC.replace(*change).encode(), "m.toml")


def test_encounters_are_matched_to_a_grid_within_its_window(read):
    mapping = "grid = { every_months = 6, window_months = 1 }\n" + CLINIC
    dates = ["2020-01-01", "2020-04-01", "2020-06-10", "2020-07-05", "2021-02-20"]
    clinic = read({"v.csv": "id,date,state,motor\n" + "".join(f"1,{date},ON,20\n" for date in dates)}, mapping)
    assert clinic.column("label") == ["0 months", "2020-04-01", "2020-06-10", "6 months", "2021-02-20"]
    assert clinic.column("due_years") == [0, None, None, 0.5, None]
    assert clinic.visits["6 months"]["years"] == pytest.approx(186 / 365.25)


def test_exams_with_columns_of_their_own_and_converted_totals(read):
    mapping = """source = "s"
        [[tables]]
        participant = "id"
        cohort = "group"
        off = { updrs_3 = "off", hoehn_yahr = "stage" }
        on = { updrs_3 = "on" }"""
    patient = read({"a.csv": "id,group,off,on,stage\n1,PD,30,20,2.5\n"}, mapping)
    assert patient.values("updrs_3") == {("BL", "off"): 30, ("BL", "on"): 20}
    assert patient.values("mds_updrs_3_goetz") == {("BL", "off"): pytest.approx(38.3)}
    assert patient.values("mds_updrs_3_hentz") == {("BL", "off"): 37, ("BL", "on"): 27}
    assert patient.values("mds_updrs_3") == {}
    assert read({"a.csv": "id,group,off,on,stage\n1,control,0,,0\n"}, mapping).values("mds_updrs_3_hentz") == {}
