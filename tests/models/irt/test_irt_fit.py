import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import IRTLED
from nigra.models.irt.dose_curve import PAPER_MODELS
from nigra.models.irt.scoring import NO_DOSE_MODEL
from nigra.schemas.instruments.mds_updrs import PART_3, TREMOR_ITEMS
from nigra.synth import simulate

TREATED = pl.col("years") > 0


def estimate(model, name):
    return model.summary().row(by_predicate=pl.col("parameter") == name, named=True)


def test_objective_matches_brute_force(published, brute_force):
    visits = published.simulate(20, months=[2, 20, 45, 80], seed=4)
    model, exact = IRTLED(dose_model=2).fit(visits), 0.0
    value = dict(model.summary().select("parameter", "estimate").iter_rows())
    covariance = np.diag([value["sd[log_start]"], value["sd[log_rate]"]]) ** 2
    for person in visits.partition_by("participant_id"):
        age, doses = person["age"][0] - 60, person.filter(TREATED)
        means = np.log([value["start"] + value["start[age]"] * age, value["rate"]])
        ceiling = value["ceiling"] + value["ceiling[age]"] * age
        exact += brute_force(12 * doses["years"], doses["ledd"], means, covariance, ceiling, value["sd[noise]"])[0]
    assert model.metrics()["dose_objective"] == pytest.approx(-2 * exact, abs=0.005)


def test_intervals_cover_an_independent_truth(workloads, published):
    truth = published.summary().select("parameter", truth="estimate")
    models = [IRTLED().fit(pl.from_pandas(workloads["irt_led"](seed=seed))) for seed in range(20)]
    rows = pl.concat([model.summary() for model in models]).join(truth, on="parameter")
    rows = rows.with_columns(covered=pl.col("truth").is_between("lower", pl.col("upper").fill_null(np.inf)))
    assert all(model.converged_ for model in models)
    for part in rows.with_columns(item=pl.col("parameter").str.contains("updrs")).partition_by("item"):
        assert 0.9 <= part["covered"].fill_null(False).mean() <= 0.98


def test_larger_models_fit_better(cohort, fitted):
    first, second = (IRTLED(dose_model=number).fit(cohort).metrics()["dose_objective"] for number in (1, 2))
    assert first - 10 > second > fitted.metrics()["dose_objective"] + 10


def test_search_finds_the_papers_covariates_and_a_planted_one(published):
    visits = published.simulate(250, months=range(2, 97, 12), seed=2)
    visits = visits.with_columns(female=pl.col("participant_id") % 2, noise=pl.col("participant_id") % 7)
    extra = 200 * pl.col("female") * TREATED * (-0.05 * pl.col("years")).exp()
    model = IRTLED(dose_model="search", covariates=["female", "noise"]).fit(visits.with_columns(pl.col("ledd") + extra))
    found = {(effect.target, effect.covariate) for effect in model.dose_.curve.effects}
    assert found == {(effect.target, effect.covariate) for effect in PAPER_MODELS[3]} | {("start", "female")}
    assert model.search_steps()["objective"][-1] == model.metrics()["dose_objective"]
    assert model.predict(visits.drop("female", "noise"))["ledd_reason"].unique().to_list() == ["female is unknown"]
    assert model.simulate(5)["ledd"].null_count() == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_converges_on_the_synthetic_study_and_clinic(seed):
    truth, keys = simulate(participants=300, seed=seed), ["source", "source_id"]
    exams = truth.observations.filter(pl.col("med_state").is_in(["untreated", "off"]))
    visits = (
        truth.visits.join(truth.participants.filter(cohort="patient").select(*keys, "treatment_start_years"), on=keys)
        .join(exams.pivot("concept", index=[*keys, "label"], values="value"), on=[*keys, "label"], how="left")
        .rename({"source_id": "participant_id"})
    )
    tremor = [name for name in PART_3 if name in TREMOR_ITEMS]
    for source, model in (("clinic", IRTLED()), ("ppmi", IRTLED(tremor, [n for n in PART_3 if n not in tremor]))):
        model.fit(visits.filter(source=source))
        assert model.converged_
        assert model.metrics()["has_dose_model"] == 1


def test_doses_with_no_ceiling_in_sight(cohort):
    rng, person = np.random.default_rng(0), cohort["participant_id"].to_numpy()
    start, slope = rng.lognormal(np.log([300, 60]), 0.3, (150, 2))[person].T
    years = cohort["years"].to_numpy()
    doses = rng.normal(start + slope * years * (1 + 0.03 * years), 50) * (years > 0)
    model = IRTLED().fit(cohort.with_columns(ledd=doses))
    assert model.converged_
    assert "no ceiling" in model.convergence_
    assert estimate(model, "ceiling")["standard_error"] is estimate(model, "rate")["standard_error"] is None
    assert model.typical_dose(60, 0, 0, [48])[0] == pytest.approx(300 + 60 * 4 * 1.12, rel=0.06)


def test_doses_that_never_change_do_not_converge(cohort):
    model = IRTLED().fit(cohort.with_columns(ledd=300.0 * TREATED))
    assert not model.converged_
    assert model.metrics()["converged"] == 0


def test_only_the_last_untreated_exam_and_known_doses_count(cohort, fitted, exam):
    exams, other = cohort.filter(~TREATED), {name: pl.lit(value) for name, value in exam.items()}
    additions = [
        exams.with_columns(years=-1.0, age=pl.col("age") - 1, **other),
        exams.with_columns(years=2.0, age=pl.col("age") + 2, ledd=None, **other),
        cohort.filter(TREATED).head(100),  # a visit's dose on a second row
        cohort.with_columns(pl.col("participant_id") + 1000, treatment_start_years=-0.5),  # treated at entry
    ]
    visits = pl.concat([cohort, *additions], how="vertical_relaxed").sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(IRTLED().fit(visits).summary(), fitted.summary(), rel_tol=1e-4)


@pytest.mark.parametrize("column", ["age", "treatment_start_years"])
def test_without_doses_the_severities_are_fitted_alone(cohort, fitted, column, tmp_path):
    IRTLED().fit(cohort.drop(column)).save(tmp_path)
    model = IRTLED.load(tmp_path)
    scores = model.predict(cohort)
    assert model.converged_
    assert "Only the severities" in model.convergence_
    assert scores["tremor_severity"].equals(fitted.predict(cohort)["tremor_severity"])
    assert scores["ledd_reason"].unique().to_list() == [NO_DOSE_MODEL]
    assert model.simulate(3).height == 3


def test_save_load_and_clone(cohort, fitted, published, tmp_path):
    for model in (fitted, published):
        model.save(tmp_path)
        assert_frame_equal(IRTLED.load(tmp_path).predict(cohort), model.predict(cohort), check_exact=True)
        assert_frame_equal(IRTLED.load(tmp_path).summary(), model.summary(), check_exact=True)
    assert_frame_equal(pl.from_pandas(clone(fitted).fit(cohort.to_pandas()).summary()), fitted.summary())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"updrs_18": 5}, InputError, "updrs_18 is outside its scale"),
        ({"ledd": -1}, InputError, "ledd is negative"),
        ({"age": 700}, InputError, "age is not between"),
        ({"age": 60 + pl.col("years")}, UnsupportedDataError, "'age' is the same for everyone"),
        ({"treatment_start_years": "years"}, InputError, "differs between"),
        ({"treatment_start_years": -1}, UnsupportedDataError, "untreated exam"),
    ],
)
def test_refuses_bad_data(cohort, change, error, message):
    with pytest.raises(error, match=message):
        IRTLED().fit(cohort.with_columns(**change))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dose_model": 4}, "dose_model must be"),
        ({"covariates": ["true_tremor"]}, "Only the search"),
        ({"tremor_items": ["updrs_20", "updrs_22"]}, "two roles"),
        ({"tremor_items": ["updrs_20", "updrs21"]}, "no column 'updrs21'"),
    ],
)
def test_refuses_bad_settings(cohort, settings, message):
    with pytest.raises(InputError, match=message):
        IRTLED(**settings).fit(cohort)
