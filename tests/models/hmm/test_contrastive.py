import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.linalg import orthogonal_procrustes, subspace_angles

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import ContrastiveLVM

FEATURES = [f"m{j}" for j in range(24)]
SHARED, TARGET = np.split(np.random.default_rng(0).normal(size=(24, 5)) * [1.2, 1, 1, 0.8, 0.7], [3], axis=1)


def draw_groups(seed, patients=1200, controls=800):
    rng, control = np.random.default_rng(seed), np.arange(patients + controls) >= patients
    target = rng.normal(size=(len(control), 2)) * ~control[:, None]
    values = rng.normal(size=(len(control), 3)) @ SHARED.T + target @ TARGET.T + 2.0 * ~control[:, None]
    values += rng.normal(size=values.shape)
    values[rng.random(len(values)) < 0.3, 16:] = np.nan
    values[rng.random(values.shape) < 0.01] = np.nan
    keys = {"participant_id": np.arange(len(control)) // 2, "years": np.arange(len(control)) % 2}
    table = pl.DataFrame(keys | {"cohort": np.where(control, "control", "patient")})
    return table.hstack(pl.DataFrame(values, FEATURES)), target


@pytest.fixture(scope="module")
def visits():
    return draw_groups(1)[0]


@pytest.fixture(scope="module")
def contrast(visits):
    return ContrastiveLVM(FEATURES, group="cohort").fit(visits)


def test_prunes_to_the_true_spaces(contrast):
    assert contrast.converged_
    assert (contrast.metrics()["shared_dimensions"], contrast.metrics()["target_dimensions"]) == (3, 2)
    assert subspace_angles(contrast.readout_.loadings, TARGET).max() < 0.15
    assert subspace_angles(contrast.readout_.shared, SHARED).max() < 0.15


@pytest.mark.parametrize("freedom", [None, 4.0])
def test_the_bound_never_falls(visits, freedom):
    trace = (
        ContrastiveLVM(FEATURES, "cohort", num_shared=3, num_target=2, degrees_of_freedom=freedom).fit(visits).trace_
    )
    assert len(trace) > 5
    assert np.diff(trace).min() > 0


def test_intervals_cover_the_latents_and_the_loadings(contrast):
    turn = orthogonal_procrustes(TARGET, contrast.readout_.loadings)[0]
    visits, target = draw_groups(2, controls=0)
    scores, true = contrast.predict(visits.drop("cohort")), (target @ turn)[:, 0]
    assert ((scores["target_1_lower"] < true) & (scores["target_1_upper"] > true)).mean() == pytest.approx(
        0.95, abs=0.03
    )
    for prefix, value in (("target_loading", (TARGET @ turn).ravel()), ("mean[patients", 2.0), ("noise_sd", 1.0)):
        rows = contrast.summary().filter(pl.col("parameter").str.starts_with(prefix))
        assert ((rows["lower"] < value) & (rows["upper"] > value)).mean() > 0.85
        assert (rows["upper"] - rows["lower"]).max() < 0.6


def test_heavy_tails_resist_gross_errors(visits):
    rng = np.random.default_rng(3)
    spoiled = visits.with_columns(pl.col(name) + 40.0 * (rng.random(len(visits)) < 0.002) for name in FEATURES)
    robust, normal = (ContrastiveLVM(FEATURES, "cohort", degrees_of_freedom=df).fit(spoiled) for df in (4.0, None))
    assert robust.readout_.loadings.shape[1] == 2
    assert subspace_angles(robust.readout_.loadings, TARGET).max() < 0.15
    errors = [np.abs(np.sqrt(fit.factors_.groups[0].noise) * fit.scale_ - 1).mean() for fit in (robust, normal)]
    assert errors[0] < 0.15 < errors[1]
    assert robust.predict(spoiled)["flags"].is_not_null().mean() == pytest.approx(0.04, abs=0.02)


def test_fewer_measures_widen_the_interval(contrast, visits):
    width = pl.col("target_1_upper") - pl.col("target_1_lower")
    whole, partial = (contrast.predict(rows).select(width).to_series() for rows in (visits, visits.drop(FEATURES[:12])))
    assert partial.mean() > 1.2 * whole.mean()


def test_each_visit_stands_alone_and_survives_saving(contrast, visits, tmp_path):
    contrast.save(tmp_path)
    assert_frame_equal(ContrastiveLVM.load(tmp_path).predict(visits[::-7]), contrast.predict(visits)[::-7])
    assert contrast.transform(visits.to_pandas()).columns.tolist() == [
        "participant_id",
        "years",
        "target_1",
        "target_2",
    ]
    assert contrast.predict(visits.head(0)).is_empty()


@pytest.mark.parametrize("group", [None, "cohort"])
def test_without_controls_it_still_reduces_and_says_so(visits, group):
    fitted = ContrastiveLVM(FEATURES, group).fit(visits.filter(pl.col("cohort") == "patient"))
    assert (fitted.metrics()["shared_dimensions"], fitted.metrics()["target_dimensions"]) == (0, 5)
    assert "no controls" in fitted.convergence_


def test_constant_rare_and_one_group_measures(visits):
    patient = pl.col("cohort") == "patient"
    extra = {
        "flat": pl.lit(0),
        "rare": (pl.int_range(pl.len()) == 5).cast(int),
        "theirs": pl.when(patient).then("m0") ** 2,
    }
    fitted = ContrastiveLVM([*FEATURES, *extra], "cohort").fit(visits.with_columns(**extra))
    assert fitted.converged_
    assert fitted.features_ == [*FEATURES, "rare", "theirs"]
    assert "flat" in fitted.convergence_
    assert np.isfinite(fitted.summary().select("estimate", "lower", "upper").to_numpy()).all()


def test_it_learns_back_its_own_simulation(contrast):
    again = ContrastiveLVM(FEATURES, "true_control", True).fit(contrast.simulate(1500, controls=1000))
    assert subspace_angles(again.readout_.loadings, contrast.readout_.loadings).max() < 0.15


def test_doubtful_groups_and_too_little_data_are_refused(visits):
    with pytest.raises(InputError, match="spells"):
        ContrastiveLVM(FEATURES, "cohort", "Control").fit(visits)
    with pytest.raises(InputError, match="empty"):
        ContrastiveLVM(FEATURES, "cohort").fit(visits.with_columns(cohort=None))
    for few in (visits.head(0), visits.head(10), visits.tail(100)):
        with pytest.raises(UnsupportedDataError):
            ContrastiveLVM(FEATURES, "cohort").fit(few)
    assert not ContrastiveLVM(FEATURES, "cohort", max_iterations=10).fit(visits).converged_
