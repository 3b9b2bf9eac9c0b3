"""A linear mixed model of one outcome, with a random intercept and slope.

    value = effects . (1, years, covariates) + intercept[person] + slope[person] * years + noise

It is fitted by REML. The data enter through a few sums for each person, so a step costs the same for any number of
visits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Floats, Ints

_MOST_SPREAD = 1e4  # of people, in SDs of the noise: beyond it the sums cancel
_SPARE_ROWS = 3  # beyond one for each effect


@dataclass(frozen=True)
class Mixed:
    effects: Floats  # the intercept, years, then each covariate; 0 for one that the others determine
    effects_covariance: Floats
    covariance: Floats  # of a person's intercept and slope
    noise_variance: float

    def forecast(
        self,
        person: Ints,
        years: Floats,
        values: Floats,
        covariates: Floats | None,
        at_person: Ints,
        at_years: Floats,
        at_covariates: Floats | None,
    ) -> tuple[Floats, Floats]:
        """The mean and SD of a new observation at each `at_` row, given all of that person's shown rows.

        The SD includes the uncertainty of the effects. A person with no rows gets the population's forecast.
        """
        shown, asked = _design(years, covariates), _design(at_years, at_covariates)
        num_people = int(max(person.max(initial=-1), at_person.max(initial=-1))) + 1
        sums = _sums(person, np.column_stack([shown, values - shown @ self.effects]), num_people)
        shrunk = _shrinkage(self.covariance / self.noise_variance, sums)[0][..., at_person]
        gain = np.einsum("abn,nb->an", shrunk, asked[:, :2])
        learned = np.einsum("an,acn->nc", gain, sums[..., at_person])
        unexplained = asked - learned[:, :-1]
        variance = self.noise_variance * (1 + np.einsum("an,na->n", gain, asked[:, :2]))
        variance += ((unexplained @ self.effects_covariance) * unexplained).sum(axis=1)
        return asked @ self.effects + learned[:, -1], np.sqrt(variance)


def fit_mixed(person: Ints, years: Floats, values: Floats, covariates: Floats | None = None) -> Mixed:
    """Fit rows with no missing value, whose `person` is numbered from 0.

    If nobody is seen twice, a person cannot be told from the noise, and all of the variance counts as noise.
    """
    design = _design(years, covariates)
    if len(values) < design.shape[1] + _SPARE_ROWS or np.count_nonzero(np.bincount(person)) < 2:
        raise UnsupportedDataError("There are too few people or values for a mixed model; add visits.")
    if np.ptp(years) == 0:
        raise UnsupportedDataError("Every value is from one time, so there is no slope to fit; add later visits.")
    basis = _orthonormal_basis(design)
    standard = design @ basis
    level = values.mean()
    start = standard.T @ (values - level) / len(values)
    residuals = values - level - standard @ start
    scale = residuals.std()
    if not scale > 1e-12 * np.abs(values).max():
        raise UnsupportedDataError("The values lie on one line, so there is no variance to fit; check the outcome.")

    columns = np.column_stack([standard, residuals / scale])
    data = _Data(_sums(person, columns), columns.T @ columns, len(values) - len(start))
    root = np.zeros(3)
    if np.bincount(person).max() > 1:
        root = minimize(
            _objective,
            np.array([1.0, 0.0, 0.5]),
            (data,),
            "L-BFGS-B",
            jac=True,
            bounds=[(-np.arcsinh(_MOST_SPREAD), np.arcsinh(_MOST_SPREAD))] * 3,
            options={"ftol": 1e-13, "gtol": 1e-8},
        ).x
    factor = _triangle(np.sinh(root))
    profile = _profile(factor @ factor.T, data)
    noise_variance, spread = profile.noise_variance * scale**2, basis[:2, :2] @ factor
    effects = basis @ (start + scale * profile.effects)
    effects[0] += level
    return Mixed(
        effects, noise_variance * basis @ profile.inverse @ basis.T, noise_variance * spread @ spread.T, noise_variance
    )


class _Data(NamedTuple):
    sums: Floats  # (2, columns, people): each column's products with the first two, which are the random ones
    products: Floats  # (columns, columns), over everyone; the last column is the outcome
    freedom: int


class _Profile(NamedTuple):
    deviance: float
    gradient: Floats  # with respect to the relative covariance
    effects: Floats
    inverse: Floats  # of the effects' information, at unit noise
    noise_variance: float


def _design(years: Floats, covariates: Floats | None) -> Floats:
    return np.column_stack([np.ones(len(years)), years, *([] if covariates is None else [covariates])])


def _orthonormal_basis(design: Floats) -> Floats:
    """The map onto columns of mean square 1, each orthogonal to the earlier ones. A redundant column is left out."""
    basis, taken = np.empty((design.shape[1], 0)), np.empty((len(design), 0))
    for position, column in enumerate(design.T):
        weights = taken.T @ column / len(design)
        rest = column - taken @ weights
        if (size := np.sqrt(np.mean(rest**2))) > 1e-9 * np.abs(column).max() or position < 2:
            basis = np.column_stack([basis, (np.eye(len(basis))[position] - basis @ weights) / size])
            taken = np.column_stack([taken, rest / size])
    return basis


def _sums(person: Ints, columns: Floats, num_people: int = 0) -> Floats:
    sums = [[np.bincount(person, first * each, num_people) for each in columns.T] for first in columns.T[:2]]
    return np.array(sums, dtype=float)


def _triangle(entries: Floats) -> Floats:
    return np.array([[entries[0], 0], [entries[1], entries[2]]])


def _shrinkage(relative: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Each person's (relative^-1 + Z'Z)^-1 and det(I + relative Z'Z), in a form that holds at a singular `relative`."""
    (count, total), (_, squares) = sums[:, :2]
    size = max(relative[0, 0] * relative[1, 1] - relative[0, 1] ** 2, 0)
    determinant = 1 + relative.ravel() @ [count, total, total, squares]
    determinant += size * np.maximum(count * squares - total**2, 0)
    return (relative[..., None] + size * np.array([[squares, -total], [-total, count]])) / determinant, determinant


def _profile(relative: Floats, data: _Data) -> _Profile:
    """The REML deviance at the best effects and noise, given the covariance of people relative to the noise."""
    shrunk, determinant = _shrinkage(relative, data.sums)
    explained = np.einsum("abn,bcn->acn", shrunk, data.sums)
    products = data.products - (data.sums @ explained.transpose(0, 2, 1)).sum(axis=0)
    inverse = np.linalg.inv(products[:-1, :-1])
    effects = inverse @ products[:-1, -1]
    noise_variance = max(products[-1, -1] - effects @ products[:-1, -1], 1e-14) / data.freedom
    deviance = np.log(determinant).sum() - np.linalg.slogdet(inverse)[1] + data.freedom * np.log(noise_variance)

    weighted = data.sums - np.einsum("abn,bcn->acn", data.sums[:, :2], explained)
    contrast = np.append(-effects, 1)
    weights = np.outer(contrast, contrast) / noise_variance
    weights[:-1, :-1] += inverse
    gradient = weighted[:, :2].sum(axis=2) - (weights @ weighted).reshape(2, -1) @ weighted.reshape(2, -1).T
    return _Profile(deviance, gradient, effects, inverse, noise_variance)


def _objective(root: Floats, data: _Data) -> tuple[float, Floats]:
    """The deviance per row. The Cholesky factor is sinh(`root`), which reaches both zero and huge values quickly."""
    factor = _triangle(np.sinh(root))
    profile = _profile(factor @ factor.T, data)
    gradient = (2 * profile.gradient @ factor)[[0, 1, 1], [0, 0, 1]] * np.cosh(root)
    return profile.deviance / data.freedom, gradient / data.freedom
