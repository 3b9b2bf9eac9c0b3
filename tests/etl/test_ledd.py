import csv
import random

import pytest

from nigra.etl.ledd.doses import Prescription, read_dose
from nigra.etl.ledd.regimen import regimen

REGIMENS = [
    (["Sinemet 25/100 qid", "entacapone 200 mg qid"], 532),
    (["Stalevo 100 x4", "Madopar 62.5 qid"], 798),
    (["Sinemet 25/100 twice daily", "pramipexole 0.26 mg base once daily", "entacapone"], 303.5),
    (["Sinemet 25/100 bid", "pramipexole 0.26 mg od", "Stalevo 175 tds"], 1001.75),
    (["Sinemet CR 50/200 at bedtime", "Sinemet 25/100 tid", "opicapone 50 mg nocte"], 675),
    (["levodopa 600 mg daily", "opicapone", "istradefylline 20 mg daily"], 1080),
    (["levodopa 100 mg qid", "entacapone 200 mg qid", "tolcapone 100 mg tid"], 600),
    (["Rytary 61.25/245, 3 capsules three times a day"], 1102.5),
    (["carbidopa-levodopa ER 23.75-95 mg capsule 2 tid"], 285),
    (["pramipexole 0.125 mg tds"], 37.5),
    (["Pramipexole 350microgram tablets, one three times daily"], 150),
    (["ropinirole 8mg + 4mg daily"], 240),
    (["ropinirole 8 mg daily", "safinamide 50 mg daily", "safinamide 50 mg daily"], 310),
    (["Neupro 4mg/24h"], 121.2),
    (["Zelapar 1.25 mg daily"], 100),
    (["Gocovri 137 mg 2 caps qhs"], 342.5),
    (["SINEMET 100 mg/10 mg 1-0.5-1-0"], 250),
    (["Half Sinemet CR nocte"], 75),
    (["Sinemet 25/100 1\u00bd tablets t.i.d."], 450),
    (["Sinemet 25/100 half a tablet every 4 hours"], 300),
    (["Sinemet 25/100 2 tabs in the morning and 1 at night"], 300),
    (["carbidopa 25 MG / entacapone 200 MG / levodopa 100 MG Oral Tablet tid"], 399),
    (["Co-careldopa 25mg/100mg/5ml 10 ml tid"], 600),
    (["Duodopa 20 mg/ml + 5 mg/ml 2.5 ml/h for 16 h, morning dose 10 ml"], 1110),
    (["AMANDATINE 100mg bid"], 200),
    (["rasagiline 1 mg every other day"], 50),
    (["Lecigon 20 mg/ml 2 ml/h for 16 h, morning dose 5 ml", "Sinemet 25/100 qhs"], 111 + 640 * 1.46 + 100),
    (["Sinemet 25/100 qid", "entacapone 200 mg with each levodopa dose qid"], 532),
    (["Azilect 1 mg daily", "Sinemet 25/100 q4h prn", "Artane 2 mg tid", "methyldopa 250 mg bid"], 100),
]


# Directions for a tablet of 100 mg of levodopa, and its mg a day.
DIRECTIONS = {
    "tid and qhs": 400,
    "2 tabs TID & HS": 800,
    "1 tablet three times daily with meals and at bedtime": 400,
    "4x Daily AC & HS": 400,
    "qid with meals and at bedtime": 400,
    "TID (09 14 21)": 300,
    "0900,2100": 200,
    "bid, morning and night": 200,
    "daily and at bedtime": 200,
    "every evening at bedtime": 100,
    "300 mg a day in 3 divided doses": 300,
    "300 mg divided tid": 300,
    "6 tablets daily in divided doses": 600,
    "tid (300 mg/day)": 300,
    "every 2 days": 50,
    "every other night": 50,
    "bid 5 days a week": 1000 / 7,
    "tid with meals": 300,
    "tid 30 minutes before meals": 300,
    "tid 1 hour before meals": 300,
    "every 6 hours before meals": 400,
    "every 3 hours, 5 times a day": 500,
    "5 times daily, every 3 hours while awake": 500,
    "Take 2 tablets (200 mg total) by mouth 3 (three) times daily. Do not crush or chew.": 600,
    "Take one and one-half tablets four times a day with or without food": 600,
    "1-1/2 tabs tid": 450,
    "3/4 tab qid": 300,
    "ii tabs tds": 600,
    "10 tablets per day": 1000,
    "tid, 2 tablets each time": 600,
    "1 tab at 7am, noon and 5pm": 300,
    "1.5 tabs at 6, 10, 14 and 18": 600,
    "tid at 8,12,16": 300,
    "at 6 daily": 100,
    "2 at 8am, 1 at 12 noon, 1 at 4pm": 400,
    "2 qam, 1 qpm": 300,
    "1 tid and 2 qhs": 500,
    "1-1/2-1/2-1": 300,
    "3 x t\u00e4glich": 300,
    "0.2 g tid": 600,
    "1 po tid #90 refills 3": 300,
    "#120 for 30 days": 400,
    "as directed, qty: 270, days supply: 90": 300,
    "tid; quantity 180 for 30 days": 300,
    "tid for 30 days": 300,
    "deux comprimes matin et soir": 400,
    "tt tid with food or milk": 600,
    "in the morning and midafternoon": 200,
}
UNCLEAR_DIRECTIONS = [
    *(
        "every 4 hours during the day",
        "q4h from 6am to 10pm",
        "q3hwa",
        "2 AM, 1 PM",
        "with meals",
        "with each meal daily",
    ),
    *("1-1-1 every other day", "1-1-1 tid", "daily Mon-Fri", "bid on weekends", "daily every 2 weeks", "biweekly"),
    *("tid in divided doses", "tid (400 mg/day)", "tid and CR 50/200 qhs", "tid + Sinemet CR qhs", "1 oz tid"),
    *("tid, 2 tablets at night", "1-2 tabs tid #180 for 30 days", "quantity 9000 for 30 days", "#90", "as directed"),
    *("bid at bedtime", "tid - stopped", "week 1: 1 daily, week 2: 1 bid", "q4h and at bedtime", "at bedtime 10pm"),
    *("tid (inactive)", "tid - paused", "tid cancelled", "tid suspended", "tid, ended", "will start tid"),
    *("2 mg/kg tid", "tid, may take 1 more", "a third of a tablet tid", "mornings, teatime and late"),
]


@pytest.mark.parametrize(("directions", "mg"), [*DIRECTIONS.items(), *((text, None) for text in UNCLEAR_DIRECTIONS)])
def test_directions_read_alike_beside_the_name_and_in_their_own_column(directions, mg):
    for prescription in (Prescription(f"Sinemet 25/100 {directions}"), Prescription("Sinemet", "25/100", directions)):
        assert read_dose(prescription, "jost2023").led == (mg and pytest.approx(mg))


@pytest.mark.parametrize(
    ("drug", "directions", "led"),
    [
        ("Carbidopa/levodopa sustained release (Sinemet CR)", "25/100 mg TID", 225),
        ("Carbidopa/levodopa sustained release (Sinemet CR)", "50/200 NA QHS", 150),
        ("Carbidopa/levodopa sustained release (Sinemet CR)", "1.5 tabs NA TID", None),
        ("Carbidopa/levodopa sustained release (Sinemet CR)", "48.75/195 mg TID", 292.5),
        ("Carbidopa/levodopa (Atamet, Sinemet)", "25/100 1.5 tabs mg QID", 600),
        ("Carbidopa/levodopa (Atamet, Sinemet)", "2 tabs 25/100 mg QID", 800),
        ("Carbidopa/levodopa (Atamet, Sinemet)", "25/100 mg Other, specify", None),
        ("Carbidopa/levodopa/entacapone (Stalevo)", "37.5/150/200 mg TID", 450),
        ("Amantadine (Symmetrel)", "100 NA BID", 200),
        ("Ropinirole (Requip)", "2 NA TID", None),
        ("Pramipexole extended release (Mirapex ER)", "1.5 mg QD", 150),
        ("Rotigotine transdermal patch (Neupro)", "4 mg QD", 121.2),
        ("ropinirole", "2 mg in the morning and 4 mg at night", 120),
        ("ropinirole", "2 tablets (2 mg) tid", None),
        ("ropinirole", "2-2-2 mg daily", None),
        ("ropinirole XL 8 mg 24 hr tablet", "daily", 160),
        ("carbidopa and levodopa 25 mg/100 mg", "tid", 300),
        ("levodopa 100 mg and benserazide 25 mg", "tid", 300),
        ("pramipexole 0.18 mg (0.25 mg salt)", "tid", 75),
        ("Rytary 36.25/145", "290 mg tid", 435),
        ("Stalevo 100", "200 mg tid", None),
        ("Madopar", "500 mg/day", None),
        ("Madopar", "500 mg daily", None),
        ("stelevo 100", "tid", 300),
        ("rasagiline 10 mg", "daily", None),
        ("rotigotine 9 mg patch", "daily", None),
        ("entacapone 200 mg", "discontinued", None),
        ("Vyalev 240 mg/ml", "0.3 ml/h daily", None),
        ("Vyalev 240 mg/ml", "0.3 ml/h for 24 hours", 1296),
        ("Duopa 4.63-20 mg/ml", "100 ml daily", None),
        ("Lecigon", "800 mg/day", None),
        ("amantadine 50 mg/5 ml", "quantity 600 for 30 days", None),
        ("Neupro 4 mg/24 h", "quantity 60 for 30 days", 121.2),
        ("Sinemet 25/100", "X2", None),
        ("Inbrija 42 mg", "tid", None),
        ("3", "100 mg tid", None),
    ],
)
def test_a_name_with_its_directions(drug, directions, led):
    dose = read_dose(Prescription(drug, directions=directions, only_parkinsons_drugs=False), "jost2023")
    assert (dose.status, dose.led) == (("counted", pytest.approx(led)) if led else ("unknown", None))


@pytest.mark.parametrize(
    "text", ["Ensure caramel", "Rivastigmine (Exelon)", "domperidone 10 mg tid before apomorphine"]
)
def test_other_drugs_are_unrelated(text):
    assert read_dose(Prescription(text, only_parkinsons_drugs=False), "jost2023").status == "unrelated"


@pytest.mark.parametrize(("strength", "led"), [("25/100 or 50/200", None), ("100 & 200", None), ("25/100 2 tabs", 600)])
def test_nothing_in_a_strength_is_passed_over(strength, led):
    assert read_dose(Prescription("levodopa", strength, doses_per_day=3), "jost2023").led == led


def test_a_dose_from_the_supply_says_so():
    assert "days' supply" in regimen(["Sinemet 25/100 #90 for 30 days"], "jost2023")["drugs"][0]["note"]


@pytest.mark.parametrize(("texts", "ledd"), REGIMENS)
def test_regimens(texts, ledd):
    assert regimen(texts, "jost2023")["ledd"] == pytest.approx(ledd)


@pytest.mark.parametrize(
    "text",
    [
        *("Sinemet 25/100", "Sinemet tid", "Sinemet 250 tid", "carbidopa-levodopa 25 mg tid", "ropinirole 2 tid"),
        *("Sinemet 25/100 1-2 tabs tid", "ropinirole 2-4 mg tid", "Sinemet 25/100 or 50/200 tid"),
        *("Sinemet 25/100 q3h while awake", "Sinemet 25/100 1 tid and 1 extra prn", "Sinemet 25/100 ac & hs"),
        *("ropinirole 1 mg daily then 2 mg daily", "pramipexole 125 mg tid", "pramipexole 0.3 mg tid"),
        *(
            "Crexont 35/140 tid",
            "Sinemet and Requip 2 mg tid",
            "apomorphine 3 mg/h",
            "zzyzx 5 mg daily",
            "",
            "a" * 5000,
        ),
    ],
)
def test_what_is_unclear_leaves_ledd_unknown_with_the_known_part(text):
    result = regimen([text, "rasagiline 1 mg daily"], "jost2023")
    assert (result["ledd"], result["complete"], result["known"]) == (None, False, 100)
    assert result["drugs"][0]["note"]


@pytest.mark.parametrize(("scheme", "ledd"), [("jost2023", 210.6), ("schade2020", 160), ("tomlinson2010", None)])
def test_schemes(scheme, ledd):
    assert regimen(["rotigotine 2 mg patch", "safinamide 100 mg daily"], scheme)["ledd"] == ledd


def test_no_text_makes_it_fail():
    rng = random.Random(0)
    words = " ".join(text for texts, _ in REGIMENS for text in [*texts, *DIRECTIONS]).split(" ") + list("0/-+x.(")
    for _ in range(1500):
        dose = read_dose(Prescription(rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 7)))), "jost2023")
        assert (dose.led is not None) == (dose.status == "counted")


def test_catalogue_names(reference):
    """Against the model-labelled columns of a sample of public drug catalogues."""
    with (reference / "data/drug_strings/drug_strings.csv").open(encoding="utf-8") as file:
        rows = [
            (row, read_dose(Prescription(row["text"], only_parkinsons_drugs=False), "jost2023"))
            for row in csv.DictReader(file)
        ]
    assert {dose.status for row, dose in rows if row["kind"] != "drug"} == {"unrelated"}
    right = [
        dose.drug == row["model_labelled_drug"]
        and row["model_labelled_form"] in ("", dose.form)
        and dose.strength_mg == (pytest.approx(float(row["model_labelled_mg"])) if row["model_labelled_mg"] else None)
        for row, dose in rows
        if row["kind"] == "drug"
    ]
    assert sum(right) / len(right) >= 0.98
