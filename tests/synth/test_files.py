"""The truth is recovered from the files row by row, with the published scoring rules."""

import re
from collections import Counter, defaultdict
from datetime import date

import polars as pl
import pytest

RAISED_BY_NO = ("GDSSATIS", "GDSGSPIR", "GDSHAPPY", "GDSALIVE", "GDSENRGY")
CALM = {1, 2, 5, 8, 10, 11, 15, 16, 19, 20, 21, 23, 26, 27, 30, 33, 34, 36, 39}
CONDITIONS = "STROKE|HETRA|PARKISM|RLS|NARCLPSY|DEPRS|EPILEPSY|BRNINFM|CNSOTH"
PAIRS = (("TMGAMBLE", "CNTRLGMB"), ("TMSEX", "CNTRLSEX"), ("TMBUY", "CNTRLBUY"), ("TMEAT", "CNTRLEAT"))
JOST = {"sinemet cr|levodopa cr": 0.75, "sinemet|levodopa|stalevo": 1, "mirapex|pramipexole|azilect|rasagiline": 100,
        "requip|ropinirole": 20, "symmetrel|amantadine": 1, "": 0}  # fmt: skip


def cells(row, pattern):
    return {name: int(cell) for name, cell in row.items() if re.fullmatch(pattern, name) and cell is not None}


def added(pattern):
    return lambda row: sum(cells(row, pattern).values())


def anxiety(row, numbers):
    return sum(5 - int(row[f"STAIAD{n}"]) if n in CALM else int(row[f"STAIAD{n}"]) for n in numbers)


def autonomic(row):
    return sum(x if x != 9 else 3 * (int(name[4:]) < 22) for name, x in cells(row, r"SCAU\d+").items())


RULES = {
    "mds_updrs_2": ("MDS_UPDRS_Part_II_", added("NP2(?!PTOT).*")),
    "mds_updrs_2_10": ("MDS_UPDRS_Part_II_", added("NP2TRMR")),
    "mds_updrs_1_7": ("MDS-UPDRS_Part_I_Patient", added("NP1SLPN")),
    "mds_updrs_4": ("MDS-UPDRS_Part_IV", added("NP4(?!TOT).*")),
    "schwab_england": ("Modified_Schwab", added("MSEADLG")),
    "hvlt_recall": ("Hopkins", added(r"HVLTRT\d")),
    "hvlt_discrimination": ("Hopkins", lambda row: int(row["HVLTREC"]) - added("HVLTFP..")(row)),
    "benton": ("Benton", added(r"BJLOT\d+")),
    "lns": ("Letter", added(r"LNS\d.")),
    "semantic_fluency": ("Modified_Semantic", added("VLTANIM")),
    "sdmt": ("Symbol", added("SDMTOTAL")),
    "gds": ("Geriatric", lambda row: sum(x != (name in RAISED_BY_NO) for name, x in cells(row, "GDS.*").items())),
    "stai": ("State-Trait", lambda row: anxiety(row, range(1, 41))),
    "stai_state": ("State-Trait", lambda row: anxiety(row, range(1, 21))),
    "scopa_aut": ("SCOPA", autonomic),
    "rbdsq": ("REM", lambda row: added("DRM.*|SLP.*|MVAWAKEN")(row) + (added(CONDITIONS)(row) > 0)),
    "epworth": ("Epworth", added(r"ESS\d")),
    "quip": ("QUIP", lambda row: sum("1" in (row[a], row[b]) for a, b in PAIRS) + added("TMT.*")(row)),
    "upsit": ("University", added("SCENT.*")),
    "cognitive_state": ("Cognitive_Cat", added("COGSTATE")),
    "sbr_putamen_left": ("DaTScan", lambda row: float(row["DATSCAN_PUTAMEN_L"])),
}


def visit(row):
    return row["PATNO"], row["EVENT_ID"].replace("SC", "BL")


def screening_first(rows):
    return sorted(rows, key=lambda row: row["EVENT_ID"] != "SC")


def month(text):
    return int(text[3:]) * 12 + int(text[:2])


def true(written, concept, keys=("source_id", "label")):
    return {row[:-1]: row[-1] for row in written[1].observations.filter(concept=concept).select(*keys, "value").rows()}


def jost(regimen):
    """LEDD of (name, mg a day) pairs."""
    parts = [(name, mg * next(JOST[key] for key in JOST if re.search(key, name))) for name, mg in regimen]
    levodopa = sum(dose for name, dose in parts if re.search("sinemet|levodopa|stalevo", name))
    boosted = any(re.search("stalevo|entacapone|comtan", name) for name, _ in parts)
    return sum(dose for _, dose in parts) + 0.33 * levodopa * boosted


@pytest.fixture(scope="module")
def exams(rows):
    found = {}
    for row in screening_first(rows("MDS-UPDRS_Part_III")):
        if row["NP3SPCH"] is not None:
            by_page = {"NUPDR3OF": "off", "NUPDR3ON": "on"}.get(row["PAG_NAME"])
            state = "untreated" if row["PDTRTMNT"] == "0" else (row["PDSTATE"] or by_page).lower()
            found[*visit(row), state] = row
    return found


@pytest.mark.parametrize("concept", RULES)
def test_scale(written, rows, concept):
    stem, rule = RULES[concept]
    assert {visit(row): rule(row) for row in screening_first(rows(stem))} == true(written, concept)


def test_moca_has_its_education_point(written, rows):
    bonus = {row["PATNO"]: int(row["EDUCYRS"]) <= 12 for row in rows("Socio")}
    score = added("MCA(?!TOT|VFNUM).*")
    assert {visit(row): min(30, score(row) + bonus[row["PATNO"]]) for row in rows("Montreal")} == true(written, "moca")


def test_an_unrated_item_is_null_and_its_total_absent(written, exams):
    keys = ("source_id", "label", "med_state")
    rated = {key: row for key, row in exams.items() if not {"101", "UR"} & {row[n] for n in row if "NP3" in n[:3]}}
    assert len(rated) < len(exams)
    assert {key: added("NP3(?!TOT).*")(row) for key, row in rated.items()} == true(written, "mds_updrs_3", keys)
    stability = {key: None if row["NP3PSTBL"] in ("101", "UR") else int(row["NP3PSTBL"]) for key, row in exams.items()}
    assert stability == true(written, "mds_updrs_3_12", keys)


def test_tremor(written, rows, exams):
    reported = {visit(row): int(row["NP2TRMR"]) for row in screening_first(rows("MDS_UPDRS_Part_II_"))}
    seen = added("NP3[PK]TRM.|NP3RT.*")
    tremor = {key: (seen(row) + reported[key[:2]]) / 11 for key, row in exams.items() if key[:2] in reported}
    assert tremor == pytest.approx(true(written, "tremor", ("source_id", "label", "med_state")))


def test_a_censored_assay_is_null(written, rows):
    values = {(r["PATNO"], r["CLINICAL_EVENT"]): r["TESTVALUE"] for r in rows("Current") if "ABeta" in r["TESTNAME"]}
    assert "<200" in values.values()
    assert {key: None if x == "<200" else float(x) for key, x in values.items()} == true(written, "csf_abeta42")


def test_study_visits_have_their_time_and_dose(written, rows, exams):
    dates = defaultdict(Counter)
    for stem in ("MDS-UPDRS_Part_I_Patient", "MDS_UPDRS_Part_II_", "Modified_Schwab"):
        for row in rows(stem):
            dates[row["PATNO"], row["EVENT_ID"]][month(row["INFODT"])] += 1
    assert any(len(counts) > 1 for counts in dates.values())
    months = {key: counts.most_common(1)[0][0] for key, counts in dates.items()}
    months = {(person, "BL"): now for (person, label), now in months.items() if label == "SC"} | months
    log = defaultdict(list)
    for row in sorted(rows("LEDD"), key=lambda row: month(row["STARTDT"])):
        log[row["PATNO"]].append(row)
    visits = written[1].visits.filter(source="ppmi")
    assert visits.height == sum(label != "SC" for _, label in months)
    for person, label, years, ledd in visits.select("source_id", "label", "years", "ledd").rows():
        now, taken = months[person, label], []
        assert years == pytest.approx((now - months[person, "BL"]) / 12)
        for row in log[person]:
            # A row that stops this month still counts, unless another starts now with the same drug.
            replaced = row["STOPDT"] and any(other["STARTDT"] == row["STOPDT"] for other in log[person] if other != row)
            if month(row["STARTDT"]) <= now <= month(row["STOPDT"] or "01/9999") - bool(replaced):
                daily = float(row["LEDDSTRMG"]) * float(row["LEDDOSE"]) * float(row["LEDDOSFRQ"])
                taken.append((row["LEDTRT"].lower(), daily))
        assert ledd == pytest.approx(0 if (person, label, "untreated") in exams else jost(taken))


def test_clinic_visits_have_their_dose_and_score(written, rows):
    orders = defaultdict(list)
    for row in rows("prescriptions"):
        units, _, frequency = row["directions"].split(maxsplit=2)
        times = {"daily": 1, "bid": 2, "tid": 3, "qid": 4, "5 times a day": 5}[frequency]
        daily = float(re.findall(r"[\d.]+", row["drug"])[-1]) * float(units) * times
        orders[row["mrn"]].append((row["start_date"], row["end_date"] or "9999", row["drug"].lower(), daily))
    born = {row["mrn"]: date.fromisoformat(row["birth_date"]) for row in rows("patients")}
    for _, person, day, _, age, ledd in written[1].visits.filter(source="clinic").rows():
        assert age == pytest.approx((date.fromisoformat(day) - born[person]).days / 365.25)
        assert ledd == pytest.approx(jost([order[2:] for order in orders[person] if order[0] <= day <= order[1]]))
    totals = {(row["mrn"], row["visit_date"]): added(r"u\d.*")(row) for row in rows("visits") if row["state"]}
    assert totals == true(written, "updrs_3")


def test_the_mess_is_there(written, rows):
    part_3, log = rows("MDS-UPDRS_Part_III"), rows("LEDD")
    assert {"SC", "BL", "ST", "U01"} <= {row["EVENT_ID"] for row in part_3}
    assert {"101", "UR", None} <= {row["NP3PSTBL"] for row in part_3}
    assert any(row["PDTRTMNT"] == "1" and row["PDSTATE"] is None for row in part_3)
    assert pl.DataFrame(part_3, infer_schema_length=None).drop("REC_ID").is_duplicated().any()
    assert {"LD x 0.33", None} <= {row["LEDD"] for row in log}
    assert {(row["PATNO"], row["STOPDT"]) for row in log} & {(row["PATNO"], row["STARTDT"]) for row in log}
    people = written[1].participants
    assert set(people["cohort"]) == {"patient", "prodromal", "control", "swedd", "other"}
    assert not people["enrolled"].all()
    assert people["dbs_years"].is_not_null().any()
    assert people.filter(cohort="prodromal")["true_diagnosis_years"].is_not_null().any()
