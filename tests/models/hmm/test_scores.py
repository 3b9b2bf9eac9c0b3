"""What a score may and may not depend on, for the plain and the composed model alike."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.models import ProgressiveHMM


@pytest.fixture(params=["plain", "composed"])
def case(request):
    """A model and awkward visits: off the grid, some at one time, with gaps in the cells and the doses."""
    if request.param == "plain":
        fitted, visits = request.getfixturevalue("model"), request.getfixturevalue("draw")(15, 5)
    else:
        fitted, visits = request.getfixturevalue("composed"), request.getfixturevalue("new_patients")[0].head(150)
    rng = np.random.default_rng(0)
    visits = visits.with_columns(
        *(pl.when(pl.Series(rng.random(len(visits)) > 0.2)).then(name) for name in [*fitted.features_, "ledd"]),
        years=(pl.col("years") + rng.normal(0, 0.2, len(visits))).round(1),
    )
    assert visits.select("participant_id", "years").is_duplicated().any()
    return fitted, visits


@pytest.mark.parametrize("hindsight", [False, True])
def test_row_order_and_the_rest_of_the_batch_do_not_matter(case, hindsight):
    fitted, visits = case
    scores, order = fitted.predict(visits, hindsight), np.random.default_rng(1).permutation(len(visits))
    assert_frame_equal(fitted.predict(visits[order], hindsight), scores[order], abs_tol=1e-9, rel_tol=0)
    alone = pl.concat(fitted.predict(person, hindsight) for person in visits.partition_by("participant_id"))
    assert_frame_equal(alone, scores, abs_tol=1e-9, rel_tol=0)


@pytest.mark.parametrize("until", [0.3, 1.1, 2.6])
def test_later_visits_do_not_matter(case, until):
    fitted, visits = case
    early = pl.col("years") <= until
    assert_frame_equal(
        fitted.predict(visits.filter(early)), fitted.predict(visits).filter(early), abs_tol=1e-9, rel_tol=0
    )
    at = visits.select("participant_id", years=until, ledd=400).unique(maintain_order=True)
    assert_frame_equal(fitted.forecast(visits.filter(early), at), fitted.forecast(visits, at))


def test_hindsight_never_goes_back_and_ends_where_the_filter_does(case, probabilities):
    fitted, visits = case
    visits = visits.sort("participant_id", "years")
    looked_back, last = fitted.predict(visits, hindsight=True), pl.col("participant_id").is_last_distinct()
    assert looked_back.select(pl.col("state").diff().over("participant_id").min()).item() == 0
    assert probabilities(looked_back.filter(last)) == pytest.approx(probabilities(fitted.predict(visits).filter(last)))


def test_a_saved_model_gives_the_same_answers(case, tmp_path):
    fitted, visits = case
    fitted.save(tmp_path)
    loaded = ProgressiveHMM.load(tmp_path)
    assert_frame_equal(loaded.predict(visits), fitted.predict(visits))
    assert_frame_equal(loaded.drug_response(visits), fitted.drug_response(visits))
    assert_frame_equal(loaded.summary(), fitted.summary())
    assert loaded.metrics() == fitted.metrics()


def test_empty_frames_and_pandas(case):
    fitted, visits = case
    for method in (fitted.predict, fitted.time_to_terminal, fitted.drug_response):
        assert method(visits.head(0)).schema == method(visits).schema
    for method in (fitted.forecast, fitted.forecast_states):
        assert method(visits, visits.head(0)).is_empty()
        assert method(visits.head(0), visits.head(1))["reason"].is_not_null().all()
    frame = visits.to_pandas().set_axis(range(7, 7 + len(visits)))
    assert fitted.predict(frame).index.equals(frame.index)


def test_a_visit_without_measures_is_a_missed_visit(model, draw, probabilities):
    visits = draw(10, 6)
    blank = visits.select("participant_id", pl.col("years") + 0.1)
    early = visits.select("participant_id", years=-0.4).unique()
    for hindsight in (False, True):
        scores = model.predict(pl.concat([visits, blank, early], how="diagonal"), hindsight)
        assert probabilities(scores[: len(visits)]) == pytest.approx(probabilities(model.predict(visits, hindsight)))
        assert scores[len(visits) : -len(early)]["flags"].str.contains("no measure").all()
        assert scores[-len(early) :]["state"].is_null().all()


def test_an_unknown_dose_is_not_zero_and_respects_its_known_part(model, probabilities):
    visit = pl.DataFrame({"participant_id": [1], "years": 0.0, "a": 11.0, "b": 0.3, "c": -1.8})

    def first_state(**doses):
        return probabilities(model.predict(visit.with_columns(**doses)))[0, 0]

    assert first_state(ledd=None) < first_state(ledd=0) - 0.3
    assert first_state(ledd=None, ledd_known=1200) == pytest.approx(first_state(ledd=1200))
    assert first_state(ledd=0, ledd_known=1200) == first_state(ledd=0)
    assert "unknown dose" in model.predict(visit.with_columns(ledd=None))["flags"].item()


@pytest.mark.parametrize("hindsight", [False, True])
def test_trouble_stays_with_its_person(model, hindsight):
    rows = [(1, 10.0, 0.0), (2, 10.0, -5.0), (3, 900.0, 0.0), (4, 10.0, 9000.0), (5, None, 0.0), (6, 1e200, 0.0)]
    visits = pl.DataFrame(rows, ["participant_id", "a", "ledd"], orient="row").with_columns(years=0.0)
    scores = model.predict(visits, hindsight)
    assert scores["reason"].is_null().to_list() == [True, False, True, True, False, False]
    assert scores["flags"].is_not_null().to_list() == [False, False, True, True, False, False]
    assert scores["measures"][0] == "a"


def test_a_frame_without_the_dose_or_any_feature_is_refused(model, cohort):
    for columns in (["ledd"], model.features):
        with pytest.raises(InputError):
            model.predict(cohort.drop(columns))
    with pytest.raises(InputError, match="not fitted"):
        ProgressiveHMM(["a"]).predict(cohort)


def test_a_model_of_untreated_people_declines_treated_visits(draw, truth):
    visits = draw(80, 7)
    fitted = ProgressiveHMM(truth.features, num_states=2).fit(visits.filter(pl.col("ledd") == 0))
    assert (fitted.predict(visits)["reason"].is_null() == (visits["ledd"] == 0)).all()
