import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import norm

from nigra.errors import InputError
from nigra.models import IRTLED
from nigra.models.irt import scoring
from nigra.models.irt.exams import BODY_PARTS


@pytest.fixture(scope="module")
def messy(published):
    """Serial exams, gaps, tied times, late or unknown starts and a few impossible ratings."""
    rng, rows = np.random.default_rng(0), 400
    visits = published.simulate(rows, months=[1], seed=5).filter(years=0).drop("true_tremor", "true_nontremor")
    person, years = rng.integers(0, 50, rows), rng.integers(0, 12, rows) / 2
    start = rng.choice([-1, 0, 1, 1.5, 2, np.nan], 50)[person]
    visits = visits.with_columns(
        participant_id=person,
        years=years,
        age=50 + person + years,
        ledd=np.where(years > start, rng.uniform(200, 900, rows), 0),
        treatment_start_years=start,
        updrs_18=pl.when(pl.Series(rng.random(rows) < 0.02)).then(9).otherwise("updrs_18"),
    )
    examined = pl.Series(rng.random(rows) < 0.6)
    return visits.with_columns(
        pl.when(pl.Series(rng.random(rows) < 0.8) & (examined | ("updrs" not in name))).then(name).name.keep()
        for name in visits.columns[2:]
    )


@pytest.mark.parametrize(
    ("age", "tremor", "nontremor", "doses"),
    [(60, 83.66, 39.29, [424, 807]), (80, 83.66, 39.29, [590, 712]), (60, 49.31, 69.03, [464, 1127])],
)
def test_the_papers_scenarios(published, age, tremor, nontremor, doses):
    typical = published.typical_dose(age, norm.ppf(tremor / 100), norm.ppf(nontremor / 100), [0, 120])
    assert typical == pytest.approx(doses, abs=1)


def test_the_papers_tremor_percentiles(published):
    exams = pl.DataFrame({"participant_id": [1, 2], "years": 0, "updrs_20": [12, 3], "updrs_21": [2, 0]})
    scores = published.predict(exams)
    assert scores["tremor_severity_percentile"].to_list() == pytest.approx([83.66, 49.31], abs=0.3)
    assert scores["nontremor_severity"].null_count() == 2
    assert scores["measures"][0] == "updrs_20 updrs_21"


def test_real_patients_are_more_severe_than_people_with_rbd(published, reference):
    table = pl.read_csv(reference / "data/public/pd_hlavnicka_updrs3_items.csv")
    ratings = {number: table.select(f"^u{number}_.*$") for number in range(18, 32)}
    keys = table.select(participant_id="id", years=0)
    sums = keys.with_columns(**{f"updrs_{number}": part.sum_horizontal() for number, part in ratings.items()})
    parts = keys.with_columns(
        column.alias(name)
        for number, part in ratings.items()
        for name, column in zip(BODY_PARTS.get(f"updrs_{number}", [f"updrs_{number}"]), part, strict=True)
    )
    scores = published.predict(sums)
    assert_frame_equal(published.predict(parts), scores)
    for name in ("tremor_severity", "nontremor_severity"):
        patients, others = (scores[name].filter(table["group"] == group).to_numpy() for group in ("PD", "RBD"))
        assert (patients[:, None] > others).mean() > 0.75


def test_ratings_by_body_part(published, patient):
    def score(**ratings):
        return published.predict(patient(**ratings)).row(0, named=True)

    assert score(updrs_21=None, updrs_21_right=2, updrs_21_left=0) == score()
    assert score(updrs_21=None, updrs_21_right=2, updrs_21_left=None) == score(updrs_21=None) != score()
    assert score(updrs_21_right=2, updrs_21_left=1)["reason"] == "updrs_21 is not the sum of its ratings"
    assert score(updrs_21=None, updrs_21_right=5, updrs_21_left=0)["reason"] == "updrs_21_right is outside its scale"


def test_forecast_intervals_hold_their_level_and_sharpen(published):
    visits = published.simulate(1500, months=[6, 18, 30, 42, 60], seed=7)
    future, widths = visits.filter(years=5), []
    for known in (0, 4):
        forecast = published.forecast(visits.filter(pl.col("years") <= known), future.select("participant_id", "years"))
        assert future["ledd"].is_between(forecast["lower"], forecast["upper"]).mean() == pytest.approx(0.95, abs=0.015)
        assert (future["ledd"] > forecast["median"]).mean() == pytest.approx(0.5, abs=0.035)
        widths.append((forecast["upper"] - forecast["lower"]).mean())
    assert widths[1] < 0.8 * widths[0]


def test_every_way_to_a_dose_agrees(published, patient, exam):
    visits = patient({"years": 3.0})
    at = pl.DataFrame({"participant_id": "a", "years": 3.0, "treatment_start_years": 1.0, "age": 62.0})
    expected = published.predict(visits).select("^expected_ledd.*$").row(1)
    curve = published.forecast_exam(exam, age=60, months=[24])
    for table in (curve, published.forecast(visits, at), published.forecast(visits.drop(at.columns[2:]), at)):
        assert table.select("median", "lower", "upper").row(0) == pytest.approx(expected)
    tremor, nontremor = published.predict(visits).select("tremor_severity", "nontremor_severity").row(0)
    start, rate = 438.4 + 51.84 * nontremor, 0.0038 * np.exp(0.4 * (nontremor - tremor))
    assert curve["typical"][0] == pytest.approx(start + (2010 - start) * (1 - np.exp(-24 * rate)))


def test_an_exam_on_treatment_is_scored_and_flagged_but_leaves_the_dose_alone(published, patient, exam):
    later = {"years": 3.0, "ledd": 600.0}
    without, examined = (published.predict(patient(later | extra)) for extra in ({}, dict.fromkeys(exam, 4.0)))
    assert examined["nontremor_severity"][1] > without["nontremor_severity"][1] == without["nontremor_severity"][0]
    assert "on treatment" in examined["flags"][1]
    assert without["flags"][1] is None
    assert examined["expected_ledd"][1] == without["expected_ledd"][1]


def test_own_doses_move_the_expectation_and_unknown_ones_do_not(published, patient):
    def expected(*doses, hindsight=False):
        rows = [{"years": years, "ledd": ledd} for years, ledd in doses]
        return published.predict(patient({"years": 3.0}, *rows), hindsight)["expected_ledd"][1]

    assert expected((2.0, 200.0)) < expected() == expected((2.0, None)) < expected((2.0, 900.0))
    assert expected() == expected((4.0, 900.0)) < expected((4.0, 900.0), hindsight=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"treatment_start_years": None},
            "the start of treatment is unknown (give treatment_start_years, or treatment_start in a mapping)",
        ),
        ({"treatment_start_years": -0.5}, scoring.NO_EXAM),
        ({"treatment_start_years": 5}, "treatment has not started"),
        ({"ledd": 300}, scoring.EARLY_DOSE),
        ({"age": None}, scoring.NO_AGE),
        ({"age": 110}, "the person is too far from the training population for a dose"),
        ({"ledd": -5}, "ledd is negative"),
        ({"updrs_20": None, "updrs_21": None}, "the untreated exam rates no tremor item"),
    ],
)
def test_no_dose_without_its_inputs(published, patient, change, reason):
    visits = patient({"years": 3.0}).with_columns(**change)
    score = published.predict(visits).row(1, named=True)
    assert (score["expected_ledd"], score["ledd_reason"], score["reason"]) == (None, reason, None)
    assert score["nontremor_severity"] is not None
    assert published.forecast(visits, visits.select("participant_id", "years"))["reason"][1] == reason


def test_population_flags(published, exam):
    def flags(age, months=60):
        return published.forecast_exam(exam, age, [months])["flags"][0] or ""

    assert flags(60) == flags(84) == ""
    assert flags(30) == flags(86) == "age is unlike the training data"
    assert "ceiling is below its starting dose" in flags(90)
    assert "beyond the training data's follow-up" in flags(60, months=200)


def test_bad_input(published, patient, exam):
    visits = pl.concat(
        [patient({"years": 2.0}, updrs_18=5.0), patient({"years": 2.0}).with_columns(participant_id=pl.lit("b"))]
    )
    assert published.predict(visits)["reason"].to_list() == ["updrs_18 is outside its scale"] * 2 + [None] * 2
    stranger = pl.DataFrame({"participant_id": [7], "years": [2.0]})
    assert published.forecast(visits, stranger)["reason"][0] == "the person has no visit up to this time"
    assert published.predict(visits.head(0)).height == published.forecast(visits, stranger.head(0)).height == 0
    for call, message in (
        (lambda: published.predict(stranger.with_columns(mds_updrs_3_1=1)), "none of the model's measures"),
        (lambda: published.forecast_exam(exam | {"updrs_18": 1.5}, 60), "updrs_18 is outside its scale"),
        (lambda: published.forecast_exam(exam | {"updrs19": 1}, 60), "'updrs19'"),
        (lambda: published.forecast_exam(exam, 60, [-1]), "months must"),
        (lambda: IRTLED().predict(visits), "not fitted"),
    ):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("seed", range(3))
def test_scores_ignore_order_batch_and_later_visits(published, messy, seed):
    rng, scores = np.random.default_rng(seed), published.predict(messy)
    assert scores["expected_ledd"].count() > 40
    people = messy["participant_id"].to_numpy()
    earlier = messy["years"].to_numpy() <= rng.uniform(0, 6, 50)[people]
    for rows in (rng.permutation(messy.height), np.flatnonzero(people % 3 == seed), np.flatnonzero(earlier)):
        assert_frame_equal(published.predict(messy[rows]), scores[rows], check_exact=True)
    order, at = rng.permutation(messy.height), messy.select("participant_id", "years")
    assert_frame_equal(
        published.forecast(messy[order], at[order]), published.forecast(messy, at)[order], check_exact=True
    )


def test_pandas_in_pandas_out(published, messy):
    frame = messy.to_pandas().set_axis(range(800, 0, -2))
    scores = published.predict(frame)
    assert scores.index.equals(frame.index)
    assert_frame_equal(pl.from_pandas(scores), published.predict(messy))


def test_batches_change_nothing(published, messy, monkeypatch):
    whole = published.predict(messy)
    monkeypatch.setattr("nigra.models.irt.scoring.BATCH", 70)
    assert_frame_equal(published.predict(messy), whole, check_exact=True)
    assert_frame_equal(pl.from_pandas(published.predict(messy.to_pandas())), whole, check_exact=True)


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[3] / "docs/irt-led.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["model"].converged_
