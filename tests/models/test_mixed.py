import numpy as np
import polars as pl
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize

from nigra.errors import UnsupportedDataError
from nigra.models.mixed import fit_mixed


def cohort(seed, people=80, intercept_sd=3.0, slope_sd=1.0, noise_sd=1.5, most_visits=6):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), random.integers(1, most_visits + 1, people))
    years = random.uniform(0, 5, len(person))
    covariates = np.column_stack([random.normal(60, 9, people)[person], random.normal(size=len(person))])
    own = random.normal(size=(people, 2)) @ [[intercept_sd, 0.3 * slope_sd], [0, slope_sd]]
    values = 10 + 2 * years + covariates @ [0.2, -1] + own[person, 0] + own[person, 1] * years
    return person, years, values + random.normal(0, noise_sd, len(person)), covariates


def dense_covariance(person, years, covariance, noise_variance):
    blocks = [np.vander(years[person == each], 2, increasing=True) for each in np.unique(person)]
    return block_diag(*(block @ covariance @ block.T for block in blocks)) + noise_variance * np.eye(len(years))


def test_sleepstudy_matches_lme4(reference):
    # lmer(Reaction ~ Days + (Days | Subject), sleepstudy)
    study = pl.read_csv(reference / "data/public/sleepstudy.csv")
    person = np.unique(study["Subject"], return_inverse=True)[1]
    fit = fit_mixed(person, study["Days"].to_numpy().astype(float), study["Reaction"].to_numpy())
    spread = np.sqrt(np.diag(fit.covariance))
    assert fit.effects == pytest.approx([251.405, 10.467], abs=1e-3)
    assert np.sqrt(np.diag(fit.effects_covariance)) == pytest.approx([6.825, 1.546], abs=1e-3)
    assert [*spread, fit.noise_variance**0.5] == pytest.approx([24.741, 5.922, 25.592], abs=1e-3)
    assert fit.covariance[0, 1] / spread.prod() == pytest.approx(0.07, abs=5e-3)


def test_matches_statsmodels():
    from statsmodels.regression.mixed_linear_model import MixedLM

    person, years, values, covariates = cohort(0)
    design = np.column_stack([np.ones(len(years)), years, covariates])
    theirs = MixedLM(values, design, person, design[:, :2]).fit(gtol=1e-7)
    ours = fit_mixed(person, years, values, covariates)
    assert ours.effects == pytest.approx(theirs.fe_params, rel=1e-4)
    assert ours.covariance == pytest.approx(theirs.cov_re, rel=1e-3)
    assert ours.noise_variance == pytest.approx(theirs.scale, rel=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "spreads", [{"slope_sd": 0}, {"intercept_sd": 0}, {"slope_sd": 0, "intercept_sd": 0}, {"noise_sd": 0.01}]
)
def test_a_variance_near_zero_still_reaches_the_best_likelihood(seed, spreads):
    person, years, values, _ = cohort(seed, people=15, **spreads)
    design = np.vander(years, 2, increasing=True)

    def deviance(covariance, noise_variance):
        dense = dense_covariance(person, years, covariance, noise_variance)
        weighted = np.linalg.solve(dense, design)
        rest = values - design @ np.linalg.solve(design.T @ weighted, weighted.T @ values)
        sizes = np.linalg.slogdet(dense)[1] + np.linalg.slogdet(design.T @ weighted)[1]
        return sizes + rest @ np.linalg.solve(dense, rest)

    def by_root(root):
        factor = np.array([[root[0], 0], root[1:3]])
        return deviance(factor @ factor.T, 1e-8 + root[3] ** 2)

    fit = fit_mixed(person, years, values)
    assert deviance(fit.covariance, fit.noise_variance) < minimize(by_root, [2, 0, 1, 1]).fun + 1e-4


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_units_change_nothing_else(scale, shift):
    person, years, values, covariates = cohort(1)
    plain = fit_mixed(person, years, values, covariates)
    other = fit_mixed(person, 365 * years, scale * values + shift, covariates)
    assert 365 * other.effects[1] / scale == pytest.approx(plain.effects[1], rel=1e-6)
    assert 365**2 * other.covariance[1, 1] / scale**2 == pytest.approx(plain.covariance[1, 1], rel=1e-4)


def test_redundant_covariates_are_left_out():
    person, years, values, covariates = cohort(2)
    padded = np.column_stack([covariates, np.ones(len(years)), np.zeros(len(years)), covariates[:, 0] + years])
    expected = [*fit_mixed(person, years, values, covariates).effects, 0, 0, 0]
    assert fit_mixed(person, years, values, padded).effects == pytest.approx(expected)


def test_an_outcome_that_is_never_repeated_gives_least_squares():
    person, years, values, _ = cohort(3, most_visits=1)
    fit = fit_mixed(person, years, values)
    line, covariance = np.polyfit(years, values, 1, cov=True)
    assert fit.effects == pytest.approx(line[::-1])
    assert fit.effects_covariance == pytest.approx(covariance[::-1, ::-1])
    assert not fit.covariance.any()


def test_values_without_noise_give_each_persons_own_line():
    person, years, values, covariates = cohort(4, noise_sd=0)
    fit = fit_mixed(person, years, values, covariates)
    mean, sd = fit.forecast(person, years, values, covariates, person, years, covariates)
    assert mean == pytest.approx(values, abs=1e-3)
    assert sd.max() < 0.01


def test_what_cannot_be_fitted_is_refused():
    person, years, values, _ = cohort(5)
    for rows, reason in [
        ((person[:0], years[:0], values[:0]), "too few"),
        ((0 * person, years, values), "too few"),
        ((person, 0 * years, values), "one time"),
        ((person, years, 0 * values + 0.1), "one line"),
        ((person, years, 0 * values), "one line"),
    ]:
        with pytest.raises(UnsupportedDataError, match=reason):
            fit_mixed(*rows)


def test_forecast_is_the_conditional_normal():
    fit = fit_mixed(*cohort(6))
    person, years, values, covariates = cohort(7, people=4)
    at_person, at_years, at_covariates = np.array([3, 0, 5, 0]), np.array([6, 1, 2, 9.0]), covariates[:4]
    mean, sd = fit.forecast(person, years, values, covariates, at_person, at_years, at_covariates)

    everyone, times = np.append(person, at_person), np.append(years, at_years)
    design = np.column_stack([np.ones(len(times)), times, np.vstack([covariates, at_covariates])])
    joint = (everyone[:, None] == everyone) * (design[:, :2] @ fit.covariance @ design[:, :2].T)
    joint += fit.noise_variance * np.eye(len(times))
    error = np.hstack([-np.linalg.solve(joint[:-4, :-4], joint[:-4, -4:]).T, np.eye(4)])
    assert mean == pytest.approx(error @ design @ fit.effects - error[:, :-4] @ values)
    assert sd**2 == pytest.approx(np.diag(error @ (joint + design @ fit.effects_covariance @ design.T) @ error.T))


def test_forecast_with_nothing_shown_or_nothing_asked():
    person, years, values, _ = cohort(8)
    fit = fit_mixed(person, years, values)
    mean, sd = fit.forecast(person[:0], years[:0], values[:0], None, np.array([0]), np.array([0.0]), None)
    assert mean == pytest.approx(fit.effects[0])
    assert sd**2 == pytest.approx(fit.covariance[0, 0] + fit.noise_variance + fit.effects_covariance[0, 0])
    assert not fit.forecast(person[:0], years[:0], values[:0], None, person[:0], years[:0], None)[0].size
