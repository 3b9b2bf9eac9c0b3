import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import GradedResponse
from nigra.models.irt.calibration import ItemLikelihood, Layout
from nigra.models.irt.items import Item

# mirt(Science, 1, SE = TRUE): a, d1, d2, d3, then their standard errors.
MIRT = {
    "Comfort": ([1.04236, 4.86544, 2.64044, -1.46621], [0.18838, 0.49088, 0.22267, 0.15868]),
    "Work": ([1.22569, 2.92400, 0.90115, -2.26661], [0.18189, 0.23928, 0.14289, 0.20308]),
    "Future": ([2.29058, 5.22988, 2.21201, -1.96222], [0.48269, 0.72817, 0.35640, 0.32209]),
    "Benefit": ([1.09557, 3.34845, 0.99190, -1.68846], [0.18336, 0.27659, 0.14053, 0.16864]),
}
# mirt(Science, 1, TOL = 1e-9, technical = list(NCYCLES = 1e5))
CONVERGED_MIRT = [
    [1.04064, 4.86272, 2.639164, -1.46546],
    [1.22583, 2.92400, 0.901131, -2.26643],
    [2.30059, 5.24518, 2.218643, -1.96750],
    [1.09380, 3.34688, 0.991420, -1.68753],
]
GRID = np.linspace(-10, 10, 4001)


def joint_density(items, row):
    density = norm.pdf(GRID)
    for item in items:
        if row[item.name] is not None:
            at_least = np.r_[
                [np.ones_like(GRID)], expit(item.discrimination * GRID + item.intercepts[:, None]), [0 * GRID]
            ]
            density = density * -np.diff(at_least, axis=0)[list(item.ratings).index(row[item.name])]
    return density


def log_likelihood(items, exams):
    return sum(np.log(np.trapezoid(joint_density(items, row), GRID)) for row in exams.iter_rows(named=True))


@pytest.fixture(scope="module")
def ratings():
    """Four items rated 1 to 5 with a fifth of the cells missing. Nobody gets a 3 on `d`."""
    rng = np.random.default_rng(0)
    liability = rng.normal(size=(300, 1)) * [1.0, 1.5, 2.0, 1.2] + rng.logistic(size=(300, 4))
    values = np.digitize(liability, [-2, -0.7, 0.6, 1.9]) + 1.0
    values[values[:, 3] == 3, 3] = 2
    values[rng.random(values.shape) < 0.2] = np.nan
    return pl.DataFrame(values, schema=list("abcd")).fill_nan(None)


@pytest.fixture(scope="module")
def model(ratings):
    return GradedResponse(list("abcd")).fit(ratings)


def test_matches_mirt_on_the_science_data(reference):
    science = pl.read_csv(reference / "data/public/science.csv")
    model = GradedResponse(list(MIRT)).fit(science)
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(-1608.87, abs=0.005)
    assert [model.metrics()["aic"], model.metrics()["bic"]] == pytest.approx([3249.739, 3313.279], abs=0.002)
    for name, (estimates, errors) in MIRT.items():
        rows = model.summary().filter(pl.col("parameter").str.contains(rf"^(discrimination|intercept)\[{name}"))
        assert rows["estimate"].to_list() == pytest.approx(estimates, abs=0.02 if name == "Future" else 0.01)
        assert rows["standard_error"].to_list() == pytest.approx(errors, abs=0.01)
    # mirt's EM stops short along the flat ridge of Future: its likelihood is the lower one.
    theirs = [Item(name, values[0], np.array(values[1:]), np.arange(1, 5)) for name, (values, _) in MIRT.items()]
    assert log_likelihood(model.items_, science) > log_likelihood(theirs, science) + 1e-4
    ours = [[item.discrimination, *item.intercepts] for item in model.items_]
    assert np.array(ours) == pytest.approx(np.array(CONVERGED_MIRT), abs=2e-4)


@pytest.mark.parametrize("equal_steps", [False, True])
def test_information_is_the_curvature_of_the_likelihood(equal_steps):
    rng, sizes = np.random.default_rng(0), [2, 7, 3, 4]
    codes = rng.integers(-1, sizes, (80, len(sizes)))  # -1 is missing
    layouts = [Layout(str(size), np.arange(float(size)), equal_steps) for size in sizes]
    likelihood = ItemLikelihood(layouts, codes)
    point = rng.uniform(0.5, 2, likelihood.slope.shape[1])
    nudged = [(likelihood(point + nudge), likelihood(point - nudge)) for nudge in 1e-5 * np.eye(len(point))]
    gradient = [(up.value - down.value) / 2e-5 for up, down in nudged]
    curvature = [(down.scores - up.scores).sum(axis=0) / 2e-5 for up, down in nudged]
    assert likelihood(point).scores.sum(axis=0) == pytest.approx(gradient, abs=1e-5)
    assert likelihood(point).information == pytest.approx(np.array(curvature), abs=1e-3)


@pytest.mark.parametrize(("thresholds", "items"), [("free", "abcd"), ("equal_steps", "abcd"), ("equal_steps", "ac")])
def test_log_likelihood_is_the_integral(ratings, thresholds, items):
    model = GradedResponse(list(items), thresholds).fit(ratings)
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(log_likelihood(model.items_, ratings), abs=1e-3)


def test_scores_are_those_of_the_posterior(published):
    model = published.dimensions_["nontremor"]
    extremes = [{item.name: item.ratings[end] for item in model.items_} for end in (0, -1)]
    exams = pl.concat([model.simulate(10).select(model.names), pl.DataFrame(extremes)])
    for row, score in zip(exams.iter_rows(named=True), model.predict(exams).iter_rows(named=True), strict=True):
        density = joint_density(model.items_, row)
        density /= density.sum()
        mean, cumulative = density @ GRID, density.cumsum() - density / 2
        assert score["severity"] == pytest.approx(GRID[density.argmax()], abs=0.004)
        assert score["severity_mean"] == pytest.approx(mean, abs=1e-5)
        assert score["severity_sd"] == pytest.approx(np.sqrt(density @ (GRID - mean) ** 2), abs=1e-5)
        limits = np.interp([0.025, 0.975], cumulative, GRID)
        assert [score["severity_lower"], score["severity_upper"]] == pytest.approx(limits, abs=0.003)


def test_recovers_equal_step_items(published):
    truth = published.dimensions_["nontremor"]
    summary = clone(truth).fit(truth.simulate(1500, seed=3)).summary()
    errors = (summary["estimate"] - truth.summary()["estimate"]) / summary["standard_error"]
    assert errors.abs().max() < 3.5
    assert 0.6 < errors.std() < 1.4


def test_two_items_keep_honest_intervals(published):
    truth, coverage = published.dimensions_["tremor"], {True: [], False: []}
    for seed in range(8):
        exams = truth.simulate(128, seed)
        for tie_pair, shares in coverage.items():
            scores = clone(truth).set_params(tie_pair=tie_pair).fit(exams).predict(exams)
            shares.append(exams["true_severity"].is_between(scores["severity_lower"], scores["severity_upper"]).mean())
    assert min(coverage[True]) > 0.85
    assert min(coverage[False]) < 0.7


def test_the_coding_of_ratings_is_moot(ratings, model):
    recoded = ratings.with_columns(pl.col("a") - 3, b=6 - pl.col("b"))
    other = clone(model).fit(recoded)
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-4)
    assert other.items_[1].discrimination == pytest.approx(-model.items_[1].discrimination, abs=0.01)
    assert_frame_equal(other.predict(recoded), model.predict(ratings), abs_tol=0.01, rel_tol=0.01)


def test_unseen_and_impossible_ratings(model):
    scores = model.predict(pl.DataFrame({"d": [2, 3, 5, 6, 99, 2.5, None]}, strict=False))
    assert scores["severity"][0] == scores["severity"][1] < scores["severity"][2] == scores["severity"][3]
    assert scores["flags"].is_not_null().to_list() == [False, True, False, True, False, False, False]
    assert scores["reason"].to_list()[:6] == [None] * 4 + ["d is outside its scale"] * 2
    assert scores["severity"][4:].null_count() == 3


def test_a_step_that_nobody_took_is_held_and_a_constant_item_left_out(ratings):
    exams = ratings.with_columns(low=(pl.col("a") > 3).cast(pl.Int8), a=2)
    model = GradedResponse(["a", "b", "c", "low"], "equal_steps", {"low": (0, 4)}).fit(exams)
    assert model.converged_
    assert "parameter of low" in model.convergence_
    assert "never varying: a" in model.convergence_
    assert model.summary().filter(pl.col("standard_error").is_null())["parameter"].to_list() == ["step[low]"]
    severities = model.predict(pl.DataFrame({"low": [0, 1, 2, 5]}))["severity"]
    assert severities[0] < severities[1] < severities[2]
    assert severities[3] is None


def test_save_and_pandas(ratings, model, tmp_path):
    model.save(tmp_path)
    loaded, frame = GradedResponse.load(tmp_path), ratings.to_pandas().set_axis(range(600, 0, -2))
    assert_frame_equal(loaded.summary(), model.summary())
    assert loaded.predict(frame).index.equals(frame.index)
    np.testing.assert_array_equal(loaded.predict(frame)["severity"], model.predict(ratings)["severity"].to_numpy())
    assert model.predict(ratings.head(0)).height == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"items": "abcd"}, "list of column names"),
        ({"items": ["a", "a", "b"]}, "repeats no column"),
        ({"items": ["a", "z"]}, "no column 'z'"),
        ({"thresholds": "even"}, "thresholds must be"),
        ({"scales": {"a": (0, 4)}}, "whole numbers from 0 to 4"),
        ({"scales": {"z": (0, 4)}}, "names 'z'"),
    ],
)
def test_refuses_bad_settings(ratings, model, settings, message):
    with pytest.raises(InputError, match=message):
        clone(model).set_params(**settings).fit(ratings)


def test_refuses_too_little(ratings, model):
    for items, rows in ((["a"], 300), ([], 300), (list("abcd"), 10), (list("abcd"), 0)):
        with pytest.raises(UnsupportedDataError):
            GradedResponse(items).fit(ratings.head(rows))
