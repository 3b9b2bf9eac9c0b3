"""The posterior's mode, by L-BFGS in coordinates where its curvature is about 1."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from nigra.models.forecaster.posterior import SHRINKAGE, Posterior
from nigra.models.frames import Floats

TOLERANCE = 0.1  # of each gradient: about that many standard errors from the mode
ROUNDS = (8, 15, 30, *[60] * 15)  # the steps before each new estimate of the curvature
_MOST_GROUPS = 1000
_LONGEST_MOVE = 8.0  # of any parameter in a round: farther, the arithmetic may overflow


class Mode(NamedTuple):
    vector: Floats
    converged: bool
    evaluations: int


def climb(posterior: Posterior, vector: Floats, rounds: tuple[int, ...] = ROUNDS) -> Mode:
    evaluations = 0
    for steps in rounds:
        root = _curvature_root(posterior, vector)
        options = {"maxiter": steps, "gtol": TOLERANCE, "ftol": 0, "maxcor": 30}
        found = minimize(_loss, 0 * vector, (posterior, vector, root), "L-BFGS-B", jac=True, options=options)
        vector, evaluations = vector + solve_triangular(root, found.x), evaluations + found.nfev
        if np.abs(found.jac).max() <= TOLERANCE:
            return Mode(vector, True, evaluations)
    return Mode(vector, False, evaluations)


def _loss(step: Floats, posterior: Posterior, origin: Floats, root: Floats) -> tuple[float, Floats]:
    move = solve_triangular(root, step, check_finite=False)
    if np.abs(move).max() < _LONGEST_MOVE:
        value, gradient = posterior(origin + move)
        if np.isfinite(value):
            return -value, -solve_triangular(root, gradient, trans="T", check_finite=False)
    return 10.0 * posterior.series.values.size + float(step @ step), 2 * step + 1


def _curvature_root(posterior: Posterior, vector: Floats) -> Floats:
    """From the spread of people's gradients, leaning on its diagonal where they are few."""
    _, gradients = posterior.likelihood(vector, min(len(posterior.series.starts) - 1, _MOST_GROUPS))
    gradients -= gradients.mean(axis=0)
    outer, share = gradients.T @ gradients, min(0.5, 0.1 * len(vector) / len(gradients))
    precision = posterior.prior[1]
    diagonal = share * np.diag(outer) + np.where(precision > 0, precision, 2 * SHRINKAGE) + 1
    return np.asarray(cholesky((1 - share) * outer + np.diag(diagonal)))
