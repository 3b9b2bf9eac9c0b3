import numpy as np
import polars as pl
import pytest

from nigra.models import Forecaster


@pytest.fixture(scope="session")
def cohort():
    """A function that draws people whose `motor` rises and `memory` falls, by code that the model does not share."""

    def cohort(people=200, visits=6, seed=0, noise=3.0):
        rng = np.random.default_rng(seed)
        person, number = np.repeat(np.arange(people), visits), np.tile(np.arange(visits), people)
        years = number + (number > 0) * rng.uniform(-0.2, 0.2, len(person))
        age, pace, level, other = rng.normal(size=(4, people))[:, person]
        is_case, dose = (rng.random(people) < 0.6)[person], rng.uniform(0, 1, len(person))
        motor = 50 + 2 * age + 6 * level + is_case * (8 + years) + (1 + pace) * years - 5 * dose
        memory = 80 - 3 * level + 4 * other - (1 + 0.7 * pace) * years
        columns = {"participant_id": person + 100_000 * seed, "years": years, "age": 60 + 8 * age, "dose": dose}
        outcomes = {"motor": rng.normal(motor, noise), "memory": rng.normal(memory, noise)}
        return pl.DataFrame(columns | outcomes | {"group": np.where(is_case, "case", "control")})

    return cohort


@pytest.fixture(scope="session")
def model(cohort):
    return Forecaster(["motor", "memory"], lower_is_worse=["memory"], covariates=["age", "group", "dose"]).fit(
        cohort(400)
    )


@pytest.fixture(scope="session")
def answers():
    """A function that shows a model the visits before `cut` years, and sets its forecasts beside the later values."""

    def answers(model, visits, cut=1.5, quantiles=()):
        since = pl.col("years") - pl.col("years").min().over("participant_id")
        later = visits.filter(since > cut)
        found = model.forecast(visits.filter(since <= cut), later, quantiles)
        found = found.with_columns(observed=later.select(model.outcomes).to_numpy().ravel()).fill_nan(None)
        observed = pl.col("observed")
        return found.drop_nulls(["observed", "median"]).with_columns(
            error=observed - pl.col("median"), covered=observed.is_between("lower", "upper")
        )

    return answers
