import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from nigra.models.irt.dose_curve import PAPER_MODELS, Covariates, Effect
from nigra.models.irt.dose_fit import DoseLikelihood
from nigra.models.irt.dose_forecast import dose_quantiles
from nigra.models.irt.dose_likelihood import Courses, person_likelihoods

# The typical start and rate, the SDs of their logs, the ceiling and the noise.
POPULATIONS = {
    "paper": (438, 0.0038, 0.26, 0.55, 2010, 134),
    "low start": (70, 0.005, 1.0, 0.5, 2400, 95),
    "saturating": (300, 0.03, 0.4, 0.9, 1000, 80),
    "straight": (200, 0.0004, 0.5, 0.5, 20000, 60),
    "falling": (700, 0.01, 0.3, 0.7, 600, 100),
}


def prior_of(start, rate, start_sd, rate_sd, ceiling, noise, correlation=0.2):
    means, cross = np.log([start, rate]), correlation * start_sd * rate_sd
    covariance = np.array([[start_sd**2, cross], [cross, rate_sd**2]])
    packed = np.r_[means, np.linalg.inv(covariance)[np.triu_indices(2)], ceiling, np.log(noise)]
    return packed[None], (means, covariance, ceiling, noise)


def draw(rng, count, means, covariance, ceiling, noise):
    months, (start, rate) = (
        np.sort(rng.uniform(0, 8 * count, count)),
        np.exp(rng.multivariate_normal(means, covariance)),
    )
    return months, rng.normal(start + (ceiling - start) * (1 - np.exp(-rate * months)), noise)


def log_likelihood(months, doses, prior):
    return person_likelihoods(Courses(months, doses, np.array([0, len(doses)]), None), prior)[0][0]


@pytest.mark.parametrize("population", POPULATIONS)
def test_likelihood_matches_brute_force(brute_force, population):
    rng, (prior, terms) = np.random.default_rng(0), prior_of(*POPULATIONS[population])
    for count in (1, 2, 5, 12):
        months, doses = draw(rng, count, *terms)
        exact, *_ = brute_force(months, doses, *terms, points=501, reach=6.5)
        assert log_likelihood(months, doses, prior) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("months", "doses"),
    [
        ([12, 24, 36, 48], [1900, 2000, 1950, 2050]),
        ([6, 12, 60, 90], [1500, 1500, 1500, 1500]),
        ([1, 12, 60, 90], [1200, 900, 200, 50]),
        ([40], [4000]),
        ([0, 30, 60, 90, 120], [25, 25, 25, 25, 25]),
    ],
)
def test_likelihood_of_people_who_defy_the_model(brute_force, months, doses):
    prior, terms = prior_of(*POPULATIONS["paper"], correlation=0)
    exact, *_ = brute_force(months, doses, *terms, points=801, reach=13)
    assert log_likelihood(np.array(months, float), np.array(doses, float), prior) == pytest.approx(exact, abs=0.01)


def test_likelihood_of_a_high_first_dose_where_starts_are_low(brute_force):
    """A high start and a fast climb explain it about equally, so the posterior is a long bent ridge."""
    prior, terms = prior_of(*POPULATIONS["low start"])
    for first in (600, 800, 1000, 1200):
        months, doses = np.linspace(12, 42, 6), np.linspace(first, first + 300, 6)
        exact, *_ = brute_force(months, doses, *terms, points=601, reach=7)
        assert log_likelihood(months, doses, prior) == pytest.approx(exact, abs=0.003)


@pytest.mark.parametrize("population", POPULATIONS)
def test_forecast_quantiles_match_brute_force(brute_force, population):
    rng, (prior, terms) = np.random.default_rng(1), prior_of(*POPULATIONS[population])
    for count, horizon in ((0, 0), (0, 120), (2, 90), (6, 50)):
        months, doses = draw(rng, count, *terms)
        _, weights, curve = brute_force(months, doses, *terms, reach=5)
        values, weights = curve(horizon)[weights > 1e-10], weights[weights > 1e-10]

        def excess(dose, level, values=values, weights=weights):
            return weights @ norm.cdf(dose, values, terms[-1]) - level

        exact = np.array([brentq(excess, -1e3, 2e4, (level,), xtol=0.05) for level in (0.5, 0.025, 0.975)]).clip(0)
        ours = dose_quantiles(
            months / 12, doses, np.array([[0, count]]), prior, np.zeros(1), np.full(1, float(horizon))
        )
        assert ours[0] == pytest.approx(exact, abs=0.003 * (exact[2] - exact[1]))


def test_derivatives_match_differences():
    rng, (_, terms) = np.random.default_rng(2), prior_of(*POPULATIONS["paper"])
    months, doses = np.hstack([draw(rng, 8, *terms) for _ in range(30)])
    covariates = Covariates.of({"age": rng.normal(0, 9, 30)}, rng.normal(size=(30, 2)), np.full((30, 2), 0.5))
    effects = [*PAPER_MODELS[3], Effect("rate", "age", "linear"), Effect("start", "tremor", "log_linear")]
    likelihood = DoseLikelihood(effects, Courses(months, doses, np.arange(0, 241, 8), covariates))
    point = np.array([6.0, 0.6, 2.1, -1.2, -0.5, 4.8, 0.1, -0.1, 0.15, 0.4, 0.1, -0.1])
    pairs = [(likelihood(point + step), likelihood(point - step)) for step in 1e-3 * np.eye(len(point))]
    gradient = [(up.value - down.value) / 2e-3 for up, down in pairs]
    information = [(down.scores - up.scores).sum(axis=0) / 2e-3 for up, down in pairs]
    np.testing.assert_allclose(likelihood(point).scores.sum(axis=0), gradient, atol=0.02, rtol=1e-3)
    np.testing.assert_allclose(likelihood(point).information, information, atol=0.1, rtol=2e-3)


def test_uncertain_severities_are_integrated_out(published):
    """Against an average over both severities of the likelihood with the severities known."""
    months, doses, curve = np.array([3.0, 24, 48, 72]), np.array([500.0, 900, 1100, 1400]), published.dose_.curve
    means, sds = np.array([0.5, -0.4]), np.array([0.3, 0.7])
    axis, weights = np.polynomial.hermite_e.hermegauss(9)
    points = means + sds * np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

    def given(severities, sds):
        prior = curve.priors(Covariates.of({"age": np.zeros(1)}, severities[None], sds[None]))
        return log_likelihood(months, doses, prior)

    exact = np.log(np.outer(weights, weights).ravel() @ np.exp([given(each, 0 * sds) for each in points]) / (2 * np.pi))
    assert given(means, sds) == pytest.approx(exact, abs=0.005)
    assert abs(given(means, 0 * sds) - exact) > 0.03
