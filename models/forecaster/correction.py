"""What the state-space model gets wrong about people it never saw, learned for one outcome.

The model describes everyone as if they kept coming. Those who do come late are the healthier, courses bend, and some
people are noisier than others. So one regression moves the median and another sets the width.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr
from sklearn.linear_model import GammaRegressor

from nigra.models.forecaster.dynamics import Outlook
from nigra.models.frames import Floats, Ints
from nigra.models.scales import FEWEST_PEOPLE

RIDGE, COVARIATE_RIDGE, WIDTH_RIDGE = 10.0, 30.0, 5.0  # each worth about that many people
SHAPE_PEOPLE = 5.0  # the weight of a normal shape beside the errors' own
SCORES = np.array([-2.6, -1.96, -1.28, -0.67, 0, 0.67, 1.28, 1.96, 2.6])
_SOFTNESS = 0.3  # an error below this many SDs counts by its square
_STEPS = 8


@dataclass(frozen=True)
class Correction:
    shift: Floats  # the coefficients of `_shift_terms`
    width: Floats  # an intercept, then those of `_width_terms`, for the log of a multiple of the model's SD
    shape: Floats  # the errors' quantiles at `SCORES`, in widths
    longest_wait: float  # beyond which nothing more is corrected; 0 if there was too little to learn from

    @classmethod
    def learn(cls, outlook: Outlook, k: int, values: Floats, person: Ints, fold: Ints, weights: Floats) -> Self:
        """From out-of-fold forecasts of outcome `k`, and the `values` that followed."""
        seen = ~np.isnan(values)
        outlook = Outlook._make(part[seen] for part in outlook)
        people, fold, weights = len(np.unique(person[seen])), fold[seen], weights[seen]
        longest = float(np.quantile(outlook.wait, 0.99)) if people >= FEWEST_PEOPLE else 0.0
        terms, width_terms = _shift_terms(outlook, k, longest), _width_terms(outlook, k, longest)
        if people < FEWEST_PEOPLE:
            return cls(np.zeros(terms.shape[1]), np.zeros(width_terms.shape[1] + 1), SCORES, longest)

        sd, weights = np.sqrt(outlook.variance[:, k]), weights * people / weights.sum()
        terms, errors = terms / sd[:, None], (values[seen] - outlook.mean[:, k]) / sd
        covariates = outlook.covariates.shape[1]
        ridge = np.repeat([RIDGE, COVARIATE_RIDGE], [terms.shape[1] - covariates, covariates])
        shift, left = _median_regression(terms, errors, weights, ridge), errors.copy()
        for held in (fold == number for number in np.unique(fold)):
            left[held] -= terms[held] @ _median_regression(terms, errors, weights * ~held, ridge, shift)

        weights = weights / outlook.visits  # or the many forecasts from long histories would set every width
        sizes = GammaRegressor(alpha=WIDTH_RIDGE / people, solver="newton-cholesky")
        sizes.fit(width_terms, np.hypot(left, 0.05), weights)
        scaled = left / sizes.predict(width_terms)
        own = np.quantile(scaled, ndtr(SCORES), weights=weights, method="inverted_cdf")
        normal, share = SCORES * np.sqrt(np.pi / 2), SHAPE_PEOPLE / (SHAPE_PEOPLE + people)
        shape = (1 - share) * (own - own[SCORES == 0]) + share * normal
        return cls(shift, np.append(sizes.intercept_, sizes.coef_), shape, longest)

    def quantiles(self, outlook: Outlook, k: int, scores: Floats) -> Floats:
        """The (scores, queries) quantiles of outcome `k`, at the levels of these standard normal `scores`."""
        median = outlook.mean[:, k] + _shift_terms(outlook, k, self.longest_wait) @ self.shift
        width = np.exp(self.width[0] + _width_terms(outlook, k, self.longest_wait) @ self.width[1:])
        shape = make_interp_spline(SCORES, self.shape, k=1)(scores)
        return np.asarray(median + np.outer(shape, width * np.sqrt(outlook.variance[:, k])))


def _shift_terms(outlook: Outlook, k: int, longest: float) -> Floats:
    wait, now, then = np.minimum(outlook.wait, longest), outlook.deviation_now[:, k], outlook.deviation[:, k]
    unexplained = outlook.last_deviation[:, k] - now
    own = [
        np.ones(len(wait)),
        then,
        2 * np.tanh(then),
        now,
        unexplained,
        np.abs(unexplained),
        outlook.population[:, k] - outlook.population_now[:, k],
        np.hypot(1, outlook.mean[:, k]) - 1,
    ]
    return np.array([*own, *(term * wait for term in own), *(outlook.covariates.T * wait / (1 + wait))]).T


def _width_terms(outlook: Outlook, k: int, longest: float) -> Floats:
    wait, mean = np.minimum(outlook.wait, longest), outlook.mean[:, k].clip(-3, 3)
    own = [np.sqrt(wait), mean, np.hypot(1, mean) - 1, 2 * np.log(outlook.surprise[:, k]), 1 / outlook.visits]
    return np.array([*own, np.log(outlook.variance[:, k]).clip(max=1) / 2, *outlook.covariates.clip(-3, 3).T]).T


def _median_regression(
    terms: Floats, errors: Floats, weights: Floats, ridge: Floats, start: Floats | None = None
) -> Floats:
    """Least absolute error with a ridge, by reweighted least squares."""
    coefficients = np.zeros(len(ridge)) if start is None else start
    for _ in range(_STEPS if start is None else _STEPS // 2):
        weighted = terms.T * (weights / np.hypot(errors - terms @ coefficients, _SOFTNESS))
        coefficients = np.linalg.solve(weighted @ terms + np.diag(ridge), weighted @ errors)
    return coefficients
