import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

from nigra.errors import InputError
from nigra.models.ltjmm.criteria import _psis


def test_criteria_match_brute_force(toy):
    """Dense conditionals, sampled effects for WAIC, and plain importance sampling for the other two."""
    visits, rng = toy.draw(30, seed=7), np.random.default_rng(0)
    model = toy.build(outcomes=["motor", "scan"], covariates=[], variance_covariates=[], effects="independent")
    # Narrow draws, on which smoothing the importance weights changes next to nothing.
    model.draws_ = model.fit(visits).draws_.map(lambda array: 0.8 * array.mean(axis=(0, 1)) + 0.2 * array[:, :24])
    expected = dict.fromkeys(["waic", "looic", "person_looic"], 0.0)
    for _, person in visits.groupby("participant_id"):
        given_effects, given_others, whole = [], [], []
        for index in np.ndindex(2, 24):
            draw = model.draws_.map(lambda array, index=index: array[index])
            values, mean, covariance, *_ = toy.dense(person, model, draw)
            seen = ~np.isnan(values)
            error, covariance = (values - mean)[seen], covariance[np.ix_(seen, seen)]
            precision, noise = np.linalg.inv(covariance), np.tile(draw.sigma**2, len(person))[seen]
            whole.append(stats.multivariate_normal.logpdf(error, cov=covariance))
            given_others.append(
                stats.norm.logpdf(precision @ error / np.diag(precision), 0, np.diag(precision) ** -0.5)
            )
            spread = np.diag(noise) - precision * np.outer(noise, noise)
            residuals = rng.multivariate_normal(noise * (precision @ error), spread, 400)
            given_effects.extend(stats.norm.logpdf(residuals, 0, noise**0.5))
        given_effects = np.array(given_effects)
        fit = logsumexp(given_effects, axis=0, b=1 / len(given_effects))
        expected["waic"] -= 2 * (fit - given_effects.var(axis=0)).sum()
        expected["looic"] += 2 * logsumexp(-np.array(given_others), axis=0, b=1 / 48).sum()
        expected["person_looic"] += 2 * logsumexp(-np.array(whole), b=1 / 48)
    criteria = model.criteria(visits)
    assert criteria["waic"] == pytest.approx(expected["waic"], abs=1.5)
    assert criteria["looic"] == pytest.approx(expected["looic"], abs=0.1)
    assert criteria["person_looic"] == pytest.approx(expected["person_looic"], abs=0.1)


def test_smoothing_only_uneven_weights_agrees_with_smoothing_all():
    log_density = -(np.random.default_rng(0).normal(size=(200, 1024)) ** 2) * np.geomspace(0.001, 2, 200)[:, None]
    expected, pareto_k, _ = array_stats.loo(log_density[:, None])
    elpd, _, doubtful = _psis(log_density, np.zeros(200))
    np.testing.assert_allclose(elpd, expected, atol=0.002)
    np.testing.assert_array_equal(doubtful, pareto_k > 0.7)
    assert 10 < doubtful.sum() < 100


def test_leaving_people_out_prefers_the_true_variance_model(sampled, visits, toy):
    right, plain = (
        sampled.criteria(visits),
        toy.build(variance_covariates=[], method="nuts").fit(visits).criteria(visits),
    )
    assert right["person_looic"] < plain["person_looic"]
    assert right["person_looic_parameters"] == pytest.approx(sampled.metrics()["parameters"], rel=0.25)
    assert right["looic_doubtful"] < 0.01
    assert np.isfinite(list(right.values())).all()


def test_other_visits_are_refused(sampled, visits):
    with pytest.raises(InputError, match="fitted on"):
        sampled.criteria(visits[:-10])
