from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nigra.models import LTJMM

TRUTH = SimpleNamespace(
    outcomes=["motor", "scan", "sleep", "smell"],
    beta=np.array([[1.0, 0.02, 0.3], [-2.0, 0.03, 0.0], [0.5, 0.0, -0.2], [0.0, 0.01, 0.1]]),
    gamma=np.array([0.3, 0.2, 0.15, 0.25]),
    sigma=np.array([0.4, 0.3, 0.5, 0.4]),
    intercept_sd=np.array([0.6, 0.5, 0.7]),
    slope_sd=np.array([0.15, 0.1, 0.12, 0.0]),
    tau=np.array([2.5, 0.0, 0.8]),
)


def draw(people, seed=0):
    """One to six visits a person, some at one time. `dose` changes by visit, and `smell` is seen once."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(1, 7, people))
    first = np.diff(person, prepend=-1) > 0
    years = np.where(first, 0, rng.integers(0, 21, len(person)) / 4)
    design = np.c_[np.ones(people), rng.normal(60, 9, people), rng.random(people) < 0.4]
    shift = rng.normal(0, np.exp(design @ TRUTH.tau / 2))
    intercepts = rng.normal(0, TRUTH.intercept_sd, (people, 3))
    intercepts = np.c_[intercepts, -intercepts.sum(axis=1)]
    slopes = rng.normal(0, TRUTH.slope_sd, (people, 4))
    values = (design @ TRUTH.beta.T + intercepts)[person] + slopes[person] * years[:, None]
    values = rng.normal(values + np.outer(years + shift[person], TRUTH.gamma), TRUTH.sigma)
    values[~first[:, None] & (rng.random(values.shape) < [0.1, 0.4, 0.2, 1])] = np.nan
    columns = {"participant_id": person, "years": years, "age": design[person, 1], "female": design[person, 2]}
    columns |= {"dose": rng.gamma(2, size=len(person)), "true_shift": shift[person]}
    visits = pd.DataFrame(columns | dict(zip(TRUTH.outcomes, values.T, strict=True)))
    return visits.sort_values(["participant_id", "years"], ignore_index=True)


def dense(visits, model, parameters):
    """One person's values as a plain multivariate normal, from the model's equation.

    Returns every cell's value (row by row, NaN if missing), mean and covariance; then each cell's covariance with the
    time shift, and the shift's variance.
    """
    outcomes, years = list(model.outcomes), visits["years"].to_numpy()
    names = [f"intercept:{name}" for name in outcomes[:-1]]
    names += [f"slope:{name}" for name in outcomes if name != "smell"]
    correlation = np.eye(len(names))
    if model.effects == "correlated":
        correlation[np.tril_indices(len(names), -1)] = parameters.correlation
    free = (correlation + correlation.T - np.eye(len(names))) * np.outer(parameters.sd, parameters.sd)
    loads = np.zeros((len(years), len(outcomes), len(names)))
    for position, (kind, outcome) in enumerate(name.split(":") for name in names):
        loads[:, outcomes.index(outcome), position] = years if kind == "slope" else 1
        loads[:, -1, position] -= kind == "intercept"
    loads, gamma = loads.reshape(len(years) * len(outcomes), -1), np.tile(parameters.gamma, len(years))
    first = visits.loc[years == years.min(), list(model.variance_covariates)].mean()
    shift_variance = np.exp(np.r_[1, first] @ parameters.tau)
    design = np.c_[np.ones(len(years)), visits[list(model.covariates)]]
    mean = design @ parameters.beta.T + np.outer(years, parameters.gamma)
    noise = np.diag(np.tile(parameters.sigma**2, len(years)))
    covariance = loads @ free @ loads.T + shift_variance * np.outer(gamma, gamma) + noise
    return visits[outcomes].to_numpy().ravel(), mean.ravel(), covariance, shift_variance * gamma, shift_variance


def build(**settings):
    """The model that `draw` follows, fitted the quick way unless `settings` say otherwise."""
    defaults = {"outcomes": TRUTH.outcomes, "covariates": ["age", "female"], "variance_covariates": ["age", "female"]}
    return LTJMM(**defaults | {"transform": None, "method": "laplace"} | settings)


@pytest.fixture(scope="session")
def toy():
    return SimpleNamespace(truth=TRUTH, draw=draw, dense=dense, build=build)


@pytest.fixture(scope="session")
def visits():
    return draw(300)


@pytest.fixture(scope="session")
def sampled(visits):
    return build(method="nuts").fit(visits)


@pytest.fixture(scope="session")
def ranked(visits):
    """With the transform, an outcome turned round, and a covariate that changes by visit."""
    model = build(transform="normal_scores", covariates=["age", "dose"], lower_is_worse=["scan"])
    return model.fit(visits.assign(scan=-visits["scan"]))
