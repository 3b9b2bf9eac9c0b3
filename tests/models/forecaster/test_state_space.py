"""The filter, the smoother and the gradient, against the joint normal distribution written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from nigra.models.forecaster.posterior import Posterior
from nigra.models.forecaster.series import Series
from nigra.models.forecaster.training import pairs


def example(outcomes):
    """People with one to five visits, some at one time, and values that are missing or too mild for outliers."""
    rng = np.random.default_rng(outcomes)
    person = np.repeat(np.arange(5), np.arange(1, 6))
    time = np.concatenate([np.sort(rng.uniform(-0.1, 2, visits)) for visits in range(1, 6)])
    time[-2] = time[-3]
    values = np.where(rng.random((15, outcomes)) < 0.3, np.nan, rng.normal(0, 0.1, (15, outcomes)))
    posterior = Posterior(Series(person, time, rng.normal(size=(15, 1)), values), np.array([0.5]))
    vector = posterior.prior[0] + rng.normal(0, 0.4, len(posterior.prior[0]))
    vector[: 5 * outcomes] /= 20
    return posterior, vector


def joint(model, rows):
    """The covariance of one person's (visits, outcomes) values, flattened."""
    count = len(model.noise)
    visit, outcome = np.divmod(np.arange(len(rows) * count), count)
    lines = np.hstack([np.eye(count)[outcome], np.eye(count)[outcome] * rows.reach[visit, None]])
    lag = np.subtract.outer(rows.time[visit], rows.time[visit]).clip(0) * model.rate[-count:][outcome, None]
    swings = model.covariance[-count:, -count:][np.ix_(outcome, outcome)] * np.exp(-lag - lag.T)
    return lines @ model.covariance[:-count, :-count] @ lines.T + swings + np.diag(model.noise[outcome])


def conditional(model, rows, asked):
    """The mean and variance of the values of the row `asked`, given the other rows'."""
    covariance, expected = joint(model, rows), model.population(rows)
    is_asked = np.arange(len(rows)).repeat(len(model.noise)) == asked
    deviations = (rows.values - expected).ravel()
    seen = ~np.isnan(deviations) & ~is_asked
    weights = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, is_asked)]).T
    variance = np.diag(covariance[np.ix_(is_asked, is_asked)] - weights @ covariance[np.ix_(seen, is_asked)])
    return expected[asked] + weights @ deviations[seen], variance


@pytest.mark.parametrize("outcomes", [1, 2, 6])
def test_likelihood(outcomes):
    posterior, vector = example(outcomes)
    model, total = posterior.dynamics(vector), 0
    for person in range(5):
        rows = posterior.series[posterior.series.person == person]
        deviations = (rows.values - model.population(rows)).ravel()
        if (seen := ~np.isnan(deviations)).any():
            total += multivariate_normal(cov=joint(model, rows)[np.ix_(seen, seen)]).logpdf(deviations[seen])
            total += seen.sum() * np.log(2 * np.pi) / 2
    assert posterior.likelihood(vector, 1)[0] == pytest.approx(total)


@pytest.mark.parametrize("outcomes", [1, 2, 6])
def test_gradient(outcomes):
    posterior, vector = example(outcomes)
    numerical = approx_fprime(vector, lambda point: posterior(point)[0], 1e-7)
    np.testing.assert_allclose(posterior(vector)[1], numerical, atol=1e-4)
    np.testing.assert_allclose(posterior.likelihood(vector, 3)[1].sum(axis=0), posterior.likelihood(vector, 1)[1][0])


@pytest.mark.parametrize("outcomes", [1, 6])
def test_forecasts_and_hindsight(outcomes):
    posterior, vector = example(outcomes)
    model, series = posterior.dynamics(vector), posterior.series
    outlook = model.outlook(series, np.array([6, 12]), series[np.array([9, 14])])
    for query, rows in enumerate(([6, 9], [10, 11, 12, 14])):
        mean, variance = conditional(model, series[np.array(rows)], len(rows) - 1)
        np.testing.assert_allclose([outlook.mean[query], outlook.variance[query]], [mean, variance])
    assert outlook.visits.tolist() == [1, 3]
    mean, sd = model.between(series[np.arange(15) != 11], series[11:12])
    np.testing.assert_allclose([mean[0], sd[0] ** 2], conditional(model, series[10:], 1), atol=1e-6)


def test_an_outlier_pulls_no_harder_for_being_wilder():
    posterior, vector = example(1)
    model, series = posterior.dynamics(vector), posterior.series[10:]
    means = [
        model.outlook(replace(series, values=np.c_[[0, 0, 0, value, 0.0]]), np.array([3]), series[4:]).mean.item()
        for value in (0, 10, 1000)
    ]
    assert means[0] < means[1] == pytest.approx(means[2])


def test_simulated_people_have_the_model_s_covariance():
    posterior, vector = example(2)
    model, rows = posterior.dynamics(vector), posterior.series[10:]
    many = replace(rows[np.tile(np.arange(5), 20_000)], person=np.arange(20_000).repeat(5))
    values = model.simulate(many, np.random.default_rng(0)).reshape(20_000, -1)
    np.testing.assert_allclose(np.cov(values.T), joint(model, rows), atol=0.04)
    np.testing.assert_allclose(values.mean(axis=0), model.population(rows).ravel(), atol=0.03)


def test_pairs_are_all_the_strictly_later_visits_of_the_same_person():
    series = example(1)[0].series
    earlier, later, _ = pairs(series, np.random.default_rng(0))
    is_later = np.equal.outer(series.person, series.person) & np.less.outer(series.time, series.time)
    is_later[12] = False  # it shares its time with the next row, which stands for both
    np.testing.assert_array_equal(np.c_[earlier, later], np.argwhere(is_later))
