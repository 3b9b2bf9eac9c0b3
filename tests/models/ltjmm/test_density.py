import numpy as np
import pytest
from scipy import stats

from nigra.models.ltjmm import laplace
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.parameters import Effects
from nigra.models.ltjmm.posterior import Posterior

SETTINGS = {
    "full": {},
    "independent": {"effects": "independent"},
    "changing covariates": {"covariates": ["age", "dose"], "variance_covariates": ["dose"]},
    "no covariates": {"covariates": [], "variance_covariates": []},
    "one outcome": {"outcomes": ["motor"]},
    "seen once comes first": {"outcomes": ["smell", "scan", "motor"]},
}


@pytest.fixture(params=SETTINGS)
def case(request, toy):
    visits, model = toy.draw(21, seed=1), toy.build(**SETTINGS[request.param])
    columns = ("participant_id", "years", model.outcomes, model.covariates, model.variance_covariates)
    cohort = Cohort.of(*(visits[names].to_numpy() for names in columns))
    return visits, model, Posterior(cohort, Effects(cohort.sloped(), model.effects == "correlated"))


def slopes(function, point, step=1e-5):
    return np.array([function(point + move) - function(point - move) for move in step * np.eye(len(point))]) / step / 2


def log_prior(visits, model, parameters):
    """The documented priors, on standardised outcomes, covariates and years."""
    values, unit = visits[model.outcomes], np.sqrt(np.mean(visits["years"] ** 2))
    x, z = visits[model.covariates], visits[visits["years"] == 0].groupby("participant_id").mean()
    z, spread = z[model.variance_covariates], values.std(ddof=0).to_numpy()
    normals = [
        (parameters.beta @ np.r_[1, x.mean()] - values.mean()) / spread,
        (parameters.beta[:, 1:] * x.std(ddof=0).to_numpy() / spread[:, None]).ravel(),
        parameters.gamma * unit / spread,
        [parameters.tau @ np.r_[1, z.mean()] - 2 * np.log(unit)],
        parameters.tau[1:] * z.std(ddof=0),
    ]
    units = np.r_[spread[:-1], spread[np.array(model.outcomes) != "smell"] / unit]
    correlation = np.eye(len(units))
    if model.effects == "correlated":
        correlation[np.tril_indices(len(units), -1)] = parameters.correlation
    lkj = np.log(np.linalg.eigvalsh(correlation, "L")).sum()
    cauchy = stats.halfcauchy(scale=2.5).logpdf(np.r_[parameters.sigma / spread, parameters.sd / units]).sum()
    once = (parameters.sigma / spread)[np.array(model.outcomes) == "smell"]
    balance = -len(units) / 2 * once @ once if model.effects == "correlated" else 0
    return stats.norm(scale=10).logpdf(np.concatenate(normals)).sum() + cauchy + lkj + balance


def test_density_is_a_dense_normal_times_the_priors_and_the_jacobian(case, toy):
    visits, model, posterior = case
    gaps = []
    for point in np.random.default_rng(0).normal(posterior.start(), 0.4, (3, posterior.size)):
        parameters = posterior.parameters(point)
        expected = log_prior(visits, model, parameters)
        expected += np.linalg.slogdet(slopes(lambda at: posterior.parameters(at).flat(), point))[1]
        for _, person in visits.groupby("participant_id"):
            values, mean, covariance, *_ = toy.dense(person, model, parameters)
            seen = ~np.isnan(values)
            expected += stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(values[seen])
        gaps.append(posterior.density()(point)[0] - expected)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("vanishing_sds", [False, True])
def test_gradient_matches_finite_differences(case, vanishing_sds):
    *_, posterior = case
    point, density = np.random.default_rng(1).normal(posterior.start(), 0.3), posterior.density()
    if vanishing_sds:
        point[posterior.ends[2] : posterior.ends[3]] = -6
        assert posterior.parameters(point).sd.max() < 1e-9
    np.testing.assert_allclose(density(point)[1], slopes(lambda at: density(at)[0], point), rtol=1e-5, atol=1e-5)


def test_the_samplers_coordinates_keep_volume_and_gradient(case):
    *_, posterior = case
    rng, (shape, _) = np.random.default_rng(2), laplace.approximate(posterior)
    shape = shape.refined(shape.sample(1, 200, rng)[0], posterior.density())
    density = shape.whiten(posterior.density())
    for white in rng.normal(size=(2, posterior.size)):
        assert density(white)[0] == pytest.approx(posterior.density()(shape.points(white))[0])
        np.testing.assert_allclose(density(white)[1], slopes(lambda at: density(at)[0], white), rtol=1e-5, atol=1e-5)
        assert np.linalg.slogdet(slopes(shape.points, white))[1] == pytest.approx(np.linalg.slogdet(shape.root)[1])
        np.testing.assert_allclose(shape.white(shape.points(white)), white, atol=1e-8)
