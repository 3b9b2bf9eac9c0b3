import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.irt.invariance import differential_functioning
from nigra.models.irt.item_checks import item_fit, likelihood_profile


@pytest.fixture(scope="module")
def model(published):
    return published.dimensions_["nontremor"]


def test_profile_is_the_papers_equation(published):
    exams = pl.DataFrame({"updrs_20": [None, 0], "updrs_21": [None, 0]})
    profile = likelihood_profile(published.dimensions_["tremor"], exams)
    severity = profile["severity"].to_numpy()
    by_hand = -np.log1p(np.exp(1.43 * (severity + 0.6))) - np.log1p(np.exp(1.13 * (severity + 1.17)))
    assert profile["row"].unique().to_list() == [1]
    np.testing.assert_allclose(profile["log_likelihood"], by_hand)
    assert np.trapezoid(profile["density"], severity) == pytest.approx(1, abs=1e-6)


def test_item_fit_holds_its_level(model):
    cohorts = [model.simulate(300, seed) for seed in range(15)]
    fits = pl.concat([item_fit(clone(model).fit(exams), exams) for exams in cohorts])
    assert 0.01 < (fits["p_value"] < 0.05).mean() < 0.1
    assert fits["mean_square"].mean() == pytest.approx(1, abs=0.02)


def test_item_fit_finds_an_item_that_does_not_rise_with_severity(model):
    exams = model.simulate(400).with_columns(updrs_28=(1.5 * pl.col("true_severity").abs()).floor().clip(0, 4))
    worst = item_fit(clone(model).fit(exams), exams).sort("p_value").row(0, named=True)
    assert worst["item"] == "updrs_28"
    assert worst["p_value"] < 1e-6


def test_differential_functioning_tells_a_biased_item_from_a_sicker_group(model):
    rng, group = np.random.default_rng(0), np.arange(600) % 3
    severity = rng.normal(0.5 * group, 1 + 0.1 * group)
    ratings = {item.name: item.draw(severity + (item.name == "updrs_29") * (group == 1), rng) for item in model.items_}
    tests = differential_functioning(model, pl.DataFrame(ratings | {"site": group}), "site")
    assert tests.filter(pl.col("q_value") < 0.05)["item"].to_list() == ["updrs_29"]
    assert tests["degrees_of_freedom"][0] == 4
    assert tests["chi_square"].null_count() == 0


def test_refusals(model):
    exams = model.simulate(60)
    with pytest.raises(UnsupportedDataError, match="two or more groups"):
        differential_functioning(model, exams.with_columns(site=1), "site")
    with pytest.raises(InputError, match="updrs_18 is outside its scale"):
        item_fit(model, exams.with_columns(updrs_18=7))
