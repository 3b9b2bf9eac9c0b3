"""The traps of a PPMI download, each on the smallest input that springs it."""

import pytest

from nigra.errors import InputError

PART_3 = (
    "NP3SPCH NP3FACXP NP3RIGN NP3RIGRU NP3RIGLU NP3RIGRL NP3RIGLL NP3FTAPR NP3FTAPL NP3HMOVR NP3HMOVL NP3PRSPR "
    "NP3PRSPL NP3TTAPR NP3TTAPL NP3LGAGR NP3LGAGL NP3RISNG NP3GAIT NP3FRZGT NP3PSTBL NP3POSTR NP3BRADY NP3PTRMR "
    "NP3PTRML NP3KTRMR NP3KTRML NP3RTARU NP3RTALU NP3RTARL NP3RTALL NP3RTALJ NP3RTCON"
).split(" ")


def form(event="BL", date="01/2012", **cells):
    return {"PATNO": 1, "EVENT_ID": event, "INFODT": date, **cells}


def exam(event="BL", date="01/2012", score=1, **cells):
    return form(event, date, PAG_NAME="NUPDRS3") | dict.fromkeys(PART_3, score) | cells


def drug(name, mg, a_day, start, stop="", ledd=""):
    dose = {"LEDDSTRMG": mg, "LEDDOSE": 1, "LEDDOSFRQ": a_day, "LEDD": ledd}
    return {"PATNO": 1, "EVENT_ID": "LOG", "LEDTRT": name, "STARTDT": start, "STOPDT": stop, **dose}


def test_on_and_off_exams_of_one_visit_stay_apart(read):
    ppmi = read({"III.csv": [exam("V06", score=2, PDSTATE="OFF"), exam("V06", PDSTATE="ON"), exam("V06", score=None)]})
    assert ppmi.values("mds_updrs_3") == {("V06", "off"): 66, ("V06", "on"): 33}
    assert ppmi.source.files.select("rows_read", "rows_used", "rows_ignored").row(0) == (3, 2, 1)


@pytest.mark.parametrize(
    ("cells", "state"),
    [
        ({"PDSTATE": "ON", "PAG_NAME": "NUPDR3OF"}, "on"),
        ({"PAG_NAME": "NUPDR3OF"}, "off"),
        ({"PAG_NAME": "NUPDRS3A"}, "on"),
        ({"PDSTATE": "ON", "PDMEDTM": "22:00:00", "EXAMTM": "09:00:00"}, "on"),
        ({"ON_OFF_DOSE": 1, "PD_MED_USE": 2}, "off"),
        ({"PDTRTMNT": 1}, "unknown"),
        ({"PDTRTMNT": 0}, "untreated"),
        ({"PDTRTMNT": "0.0"}, "untreated"),
        ({}, "unknown"),
    ],
)
def test_state_precedence(read, cells, state):
    assert read({"III.csv": [exam(**cells)]}).values("mds_updrs_3") == {("BL", state): 33}


def test_state_that_contradicts_treatment_is_a_finding(read):
    ppmi = read({"III.csv": [exam(PDSTATE="ON", PDTRTMNT=0)]})
    assert "state_contradiction" in ppmi.codes
    assert ppmi.column("ledd") == [None]


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_off_exams_the_timed_one_wins(read, order):
    rows = [exam(PDSTATE="OFF", score=1), exam(PDSTATE="OFF", score=2, HRPOSTMED=12)][::order]
    assert read({"III.csv": rows}).values("mds_updrs_3") == {("BL", "off"): 66}


def test_rows_that_tie_lose_only_the_cells_they_dispute(read):
    ppmi = read({"III.csv": [exam(PDSTATE="OFF"), exam(PDSTATE="OFF", NP3GAIT=3), exam(PDSTATE="OFF")]})
    assert ppmi.values("mds_updrs_3_1") == {("BL", "off"): 1}
    assert ppmi.values("mds_updrs_3_10") == ppmi.values("mds_updrs_3") == {}
    assert "conflict" in ppmi.codes


@pytest.mark.parametrize("unrated", [101, "UR", "101.0", None, 7])
def test_an_unrated_item_leaves_the_total_missing_whatever_the_source_says(read, unrated):
    ppmi = read({"III.csv": [exam(NP3PSTBL=unrated, NP3TOT=32), exam("V04", "01/2013")]})
    assert ppmi.values("mds_updrs_3") == {("V04", "unknown"): 33}
    assert ppmi.values("mds_updrs_3_1")["BL", "unknown"] == 1


def test_a_wrong_total_is_recomputed(read):
    ppmi = read({"III.csv": [exam(NP3TOT=40)]})
    assert ppmi.values("mds_updrs_3") == {("BL", "unknown"): 33}
    assert "total_differs" in ppmi.codes


@pytest.mark.parametrize("screened", ["12/2011", "01/2012"])
def test_screening_fills_baseline_by_whole_forms(read, screened):
    rows = [exam("SC", screened, score=2, PDTRTMNT=0), exam(NP3GAIT=101, PDTRTMNT=0)]
    ppmi = read({"III.csv": rows, "SE.csv": [form("SC", "12/2011", MSEADLG=90)]})
    assert (ppmi.column("label"), ppmi.column("years")) == (["BL"], [0])
    assert ppmi.values("schwab_england") == {"BL": 90}
    assert ppmi.values("mds_updrs_3_1") == {("BL", "untreated"): 1}
    assert ppmi.values("mds_updrs_3_10") == {}


def test_years_come_from_dates_then_from_the_schedule(read):
    ppmi = read(
        {
            "III.csv": [exam(), exam("ST", "12/2012"), exam("V06", "03/2014"), exam("V08", ""), exam("U01", "")],
            "SE.csv": [form("V06", "04/2014", MSEADLG=90)],
            "SDMT.csv": [form("V06", "04/2014", SDMTOTAL=101)],
        }
    )
    assert {label: visit["years"] for label, visit in ppmi.visits.items()} == {
        "BL": 0,
        "ST": pytest.approx(11 / 12),
        "V06": 2.25,
        "V08": 3,
    }
    assert ppmi.values("sdmt") == {"V06": 101}
    assert ppmi.source.files.filter(file="III.csv")["rows_rejected"].item() == 1


def test_a_late_visit_alone_is_not_taken_for_baseline(read):
    assert read({"III.csv": [exam("V12", "01/2017")]}).column("years") == [5]


@pytest.mark.parametrize(
    "dates",
    [("Jan-12", "Mar-13"), ("01/01/2012", "03/01/2013"), ("01/01/2012", "01/03/2013"), ("2012-01-01", "2013-03-01")],
)
def test_months_respelt_by_a_spreadsheet(read, dates):
    assert read({"III.csv": [exam("BL", dates[0]), exam("V04", dates[1])]}).column("years") == pytest.approx(
        [0, 14 / 12]
    )


def test_people(read):
    status = {"PATNO": 1, "COHORT": 4, "ENROLL_STATUS": "Withdraw Deceased", "ENROLL_DATE": "01/2012"}
    ppmi = read(
        {
            "III.csv": [exam()],
            "Participant_Status.csv": [status, status | {"PATNO": 2, "COHORT": 1, "ENROLL_STATUS": "Excluded"}],
            "Demographics_23May2023.csv": [form(SEX=0, BIRTHDT="Jul-50")],
            "PD_Diagnosis_History.csv": [form(PDDXDT="01/2015", DOMSIDE=1)],
            "Screening___Demographics.csv": [{"PATNO": 2, "GENDER": 1}],
            "pulserate.csv": [form(PULSE=60)],
        }
    )
    facts = [[person[key] for key in ("cohort", "enrolled", "sex", "baseline_age")] for person in ppmi.people.values()]
    assert facts == [["prodromal", True, "female", 61.5], ["patient", False, "female", None]]
    assert [ppmi.people["1"][key] for key in ("diagnosis_years", "affected_side", "died")] == [3, "left", True]
    assert ppmi.source.findings.filter(code="unknown_file")["file"].to_list() == ["pulserate.csv"]


def test_the_newer_download_wins(read):
    ppmi = read({"III_24Jul2023.csv": [exam(score=2)], "III_01Feb2024.csv": [exam(score=1)]})
    assert ppmi.values("mds_updrs_3") == {("BL", "unknown"): 33}
    assert "older_copy" in ppmi.codes


def test_assays_keep_to_their_fluid_unit_and_latest_run(read):
    def assay(event, value, **cells):
        row = {"PATNO": 1, "SEX": "Male", "COHORT": "PD", "CLINICAL_EVENT": event, "TYPE": "Cerebrospinal Fluid"}
        return row | {"TESTNAME": "tTau", "TESTVALUE": value, "UNITS": "pg/ml", "RUNDATE": "2019-05-01"} | cells

    rows = [assay("BL", 100), assay("BL", 110, RUNDATE="2019-05-20"), assay("V02", "<80")]
    rows += [assay("V04", 0.1, UNITS="ng/mL"), assay("V06", 5, TYPE="Plasma")]
    rows += [
        assay("BL", 12.5, TYPE="Serum", TESTNAME="NfL"),
        assay("SC", "e3/e4", TYPE="DNA", TESTNAME="ApoE Genotype", UNITS=""),
    ]
    ppmi = read({"Current_Bio.csv": rows, "Pilot_Bio.csv": [assay("V08", 1)]})
    assert ppmi.values("csf_total_tau") == {"BL": 110}
    assert (ppmi.values("serum_nfl"), ppmi.values("csf_nfl"), ppmi.values("apoe_e4")) == ({"BL": 12.5}, {}, {"BL": 1})
    assert ppmi.source.files.select("rows_read", "rows_used").row(0) == (7, 3)
    assert {"censored", "other_unit", "not_mapped"} <= ppmi.codes


@pytest.mark.parametrize(
    ("education", "reported", "moca"), [(12, 29, 29), (13, 28, 28), (None, 29, 29), (None, "", None)]
)
def test_moca_education_point(read, education, reported, moca):
    ones = (
        "MCAALTTM MCACUBE MCACLCKC MCACLCKN MCACLCKH MCALION MCARHINO MCACAMEL MCAFDS MCABDS MCAVIGIL MCAVF MCAREC1 "
        "MCAREC2 MCAREC3 MCAREC4 MCAREC5 MCADATE MCAMONTH MCAYR MCADAY MCAPLACE MCACITY MCASER7"
    ).split(" ")
    files = {"MoCA.csv": [form(**dict.fromkeys(ones, 1), MCASNTNC=2, MCAABSTR=2, MCAVFNUM=14, MCATOT=reported)]}
    files |= {"Socio.csv": [form(EDUCYRS=education)]} if education else {}
    assert read(files).values("moca").get("BL") == moca


def test_scopa_nines(read):
    answers = {f"SCAU{number}": 0 for number in range(1, 22)} | {"SCAU8": 9, "SCAU22": 9, "SCAU23": 2}
    assert read({"SCOPA.csv": [form(**answers, SCAU24="", SCAU25="")]}).values("scopa_aut") == {"BL": 5}


def test_ledd_through_a_course_of_treatment(read):
    exams = [exam(PDTRTMNT=0), exam("ST", "06/2012", PDTRTMNT=0), exam("V04", "01/2013", PDSTATE="ON")]
    exams += [exam("V06", "01/2014", PDSTATE="ON"), exam("V08", "01/2015", PDSTATE="ON", DBSYN=1)]
    log = [
        drug("Sinemet 25/100", 100, 3, "06/2012", "01/2013", 300),
        drug("carbidopa/levodopa", 100, 4, "01/2013", "12/2013", 400),
        drug("ARTANE", 2, 2, "07/2012"),
        drug("Stalevo", 100, 4, "01/2014", ledd="LD x 0.33"),
        drug("Azilect", 1, 1, "03/2013", ledd=100),
        drug("a study drug", "", "", "06/2014"),
    ]
    ppmi = read({"III.csv": exams, "LEDD.csv": log})
    assert ppmi.column("ledd") == [0, 0, 400, 632, None]
    assert ppmi.column("ledd_known")[-1] == 632
    assert ppmi.column("ledd_reported")[2:4] == [400, 632]
    assert (ppmi.people["1"]["treatment_start_years"], ppmi.people["1"]["dbs_years"]) == pytest.approx((5 / 12, 3))


@pytest.mark.parametrize(
    "log",
    [
        None,
        [drug("Sinemet", 100, 3, "06/2015")],
        [drug("Sinemet", 100, 3, "")],
        [drug("Sinemet", 100, 3, "06/2011", "unknown")],
        [drug("Sinemet", 100, "", "06/2011")],
        "PATNO,LEDTRT,LEDDSTRMG,LEDDOSE,LEDDOSFRQ,STARTDT,STOPDT\n"
        "1,Sinemet, CR,100,1,3,06/2011,\n1,Azilect,1,1,1,06/2011,\n",
    ],
)
def test_a_treated_visit_never_gets_a_dose_it_cannot_be_sure_of(read, log):
    ppmi = read({"III.csv": [exam(PDSTATE="ON")]} | ({"LEDD.csv": log} if log else {}))
    assert (ppmi.column("ledd"), ppmi.column("ledd_complete")) == ([None], [False])


def test_ppmis_own_figure_stands_in_for_a_dose_we_cannot_read(read):
    ppmi = read({"III.csv": [exam(PDSTATE="ON")], "LEDD.csv": [drug("Mucuna", "", "", "06/2011", ledd=150)]})
    assert ppmi.column("ledd") == [150]
    assert "reported_ledd_used" in ppmi.codes


def test_an_exam_called_untreated_in_the_middle_of_treatment_has_no_state(read):
    ppmi = read({"III.csv": [exam(PDTRTMNT=0)], "LEDD.csv": [drug("Sinemet", 100, 3, "06/2011")]})
    assert (ppmi.column("ledd"), ppmi.values("mds_updrs_3")) == ([300], {("BL", "unknown"): 33})


@pytest.mark.parametrize(
    ("log", "ledd"),
    [
        ([drug("Sinemet", 100, 3, "06/2011", "01/2012"), drug("Sinemet", 100, 4, "01/2012", "01/2012")], 400),
        ([drug("Sinemet", 100, 3, "06/2011", "01/2012"), drug("a new pill", "", "", "01/2012", ledd=400)], None),
        ([drug("a new pill", "", "", "06/2011", "06/2012", 200), drug("Comtan", 200, 3, "06/2020")], 200),
        ([drug("a new pill", "", "", "06/2011", ledd=200), drug("Comtan", 200, 3, "06/2011")], None),
    ],
)
def test_changes_in_the_month_of_a_visit_and_drugs_known_only_by_ppmis_figure(read, log, ledd):
    assert read({"III.csv": [exam(PDSTATE="ON")], "LEDD.csv": log}).column("ledd") == [ledd]


@pytest.mark.parametrize(("cells", "ledd"), [({}, 120), ({"ONGOING": 0}, None), ({"CMTRT": "IPX066"}, None)])
def test_the_legacy_log(read, cells, ledd):
    row = {"PATNO": 1, "CMTRT": "ROPINIROLE", "CMDOSE": 2, "CMDOSU": "MG", "CMDOSFRQ": "TID", "STARTDT": "06/2011"}
    row |= {"STOPDT": "", "LEDD": "", "ONGOING": 1, "DISMED": 1} | cells
    log = [row, row | {"CMTRT": "ASPIRIN", "DISMED": 0}, row | {"CMTRT": "ARTANE", "ONGOING": 1}]
    assert read({"III.csv": [exam(PDSTATE="ON")], "CM.csv": log}).column("ledd") == [ledd]


def test_a_form_with_a_state_and_no_scores_still_shows_treatment(read):
    log = [drug("Sinemet", 100, 3, "06/2011") | {"PATNO": 2}]
    ppmi = read({"III.csv": [exam(PDTRTMNT=0), exam("V04", "01/2013", None, PDSTATE="ON", DBSYN=1)], "LEDD.csv": log})
    assert (ppmi.column("ledd"), ppmi.people["1"]["dbs_years"]) == ([0, None], 1)


def test_an_untreated_screening_does_not_stand_for_a_treated_baseline(read):
    ppmi = read({"III.csv": [exam("SC", "11/2011", PDTRTMNT=0), exam(score=2, PDSTATE="OFF")]})
    assert ppmi.values("mds_updrs_3") == {("BL", "off"): 66}


def test_the_curated_dose_counts_where_the_log_has_none(read):
    cut = [{"PATNO": 1, "EVENT_ID": "BL", "updrs3_score": 20, "LEDD": 300}]
    assert read({"cut.csv": cut, "LEDD.csv": [drug("Sinemet", 100, 3, "06/2011") | {"PATNO": 2}]}).column("ledd") == [
        300
    ]


def test_a_later_file_of_another_name_is_no_newer_copy(read):
    files = {"Part_III_18Sep2025.csv": [exam()], "Part_III_Post_Dose_19Sep2025.csv": [exam(PAG_NAME="NUPDRS3A")]}
    assert read(files).values("mds_updrs_3") == {("BL", "unknown"): 33, ("BL", "on"): 33}


def test_one_table_without_its_id_stops_everything(read):
    nameless = {key: cell for key, cell in exam().items() if key != "PATNO"}
    with pytest.raises(InputError, match=r"III\.csv has no column PATNO"):
        read({"III.csv": [nameless], "SE.csv": [form(MSEADLG=90)]})
