import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal, norm

from nigra.models import IRTLED
from nigra.models.irt.exams import NONTREMOR_ITEMS, TREMOR_ITEMS


@pytest.fixture(scope="session")
def published():
    return IRTLED.published()


@pytest.fixture(scope="session")
def cohort(published):
    return published.simulate(150, seed=1)


@pytest.fixture(scope="session")
def fitted(cohort):
    return IRTLED().fit(cohort)


@pytest.fixture(scope="session")
def exam():
    return dict.fromkeys([*TREMOR_ITEMS, *NONTREMOR_ITEMS], 1.0) | {"updrs_20": 12.0, "updrs_21": 2.0, "updrs_22": 5.0}


@pytest.fixture(scope="session")
def patient(exam):
    """Builds a frame: an untreated exam at year 0, treatment from year 1, and then any other rows."""

    def build(*later, **first):
        facts = {"participant_id": "a", "treatment_start_years": 1.0}
        return pl.DataFrame(
            [facts | {"years": 0.0, "age": 59.0, "ledd": 0.0} | exam | first, *(facts | r for r in later)]
        )

    return build


@pytest.fixture(scope="session")
def brute_force():
    """Integrates over a fixed, dense grid of both factors. Gives the log-likelihood, the weights and the curve."""

    def integrate(months, doses, means, covariance, ceiling, noise, points=301, reach=8.0):
        axis = np.linspace(-reach, reach, points)
        sds = np.sqrt(np.diag(covariance))
        grid = np.stack(np.meshgrid(*(means[:, None] + sds[:, None] * axis)), axis=-1).reshape(-1, 2)
        start, rate = np.exp(grid.T)

        def curve(month):
            return start + (ceiling - start) * (1 - np.exp(-rate * month))

        log_density = multivariate_normal(means, covariance).logpdf(grid)
        for month, dose in zip(months, doses, strict=True):
            log_density += norm.logpdf(dose, curve(month), noise)
        weights = np.exp(log_density - log_density.max())
        cell = sds.prod() * (axis[1] - axis[0]) ** 2
        return np.log(weights.sum() * cell) + log_density.max(), weights / weights.sum(), curve

    return integrate
