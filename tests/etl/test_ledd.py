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
    (["Azilect 1 mg daily", "Sinemet 25/100 q4h prn", "Artane 2 mg tid", "methyldopa 250 mg bid"], 100),
]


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
    words = " ".join(text for texts, _ in REGIMENS for text in texts).split(" ") + list("0/-+x.(")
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
