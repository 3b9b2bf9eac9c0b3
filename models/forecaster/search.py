"""The posterior's mode, by L-BFGS in coordinates where its curvature is about 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from nigra.models.forecaster.posterior import Posterior
from nigra.models.frames import Floats

TOLERANCE = 0.1  # of each gradient: about that many standard errors from the mode
ROUNDS = (8, 15, 30, *[60] * 15)  # the steps before each new estimate of the curvature
ENOUGH_PEOPLE = 2000  # for what need only be roughly right: a start, a curvature or a choice of link
_PEOPLE_PER_PARAMETER, _MOST_GROUPS = 4, 1000
_LONGEST_MOVE = 3.0  # of any parameter in a round: farther, the arithmetic may overflow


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
        move, slack = _move(root, found.x)
        vector, evaluations = vector + move, evaluations + found.nfev
        if np.abs(found.jac).max() <= TOLERANCE and slack.min() > 0.5:
            return Mode(vector, True, evaluations)
    return Mode(vector, False, evaluations)


def _move(root: Floats, step: Floats) -> tuple[Floats, Floats]:
    """The change of the vector, bent so that it cannot go far, and the slope of that bend."""
    share = np.tanh(solve_triangular(root, step, check_finite=False) / _LONGEST_MOVE)
    return _LONGEST_MOVE * share, 1 - share**2


def _loss(step: Floats, posterior: Posterior, origin: Floats, root: Floats) -> tuple[float, Floats]:
    move, slack = _move(root, step)
    value, gradient = posterior(origin + move)
    return -value, -solve_triangular(root, gradient * slack, trans="T", check_finite=False)


def _curvature_root(posterior: Posterior, vector: Floats) -> Floats:
    """From the spread of the gradients of simulated people, who can be as many as it takes."""
    series = posterior.series.thinned(ENOUGH_PEOPLE)
    people, everyone = len(series.starts) - 1, len(posterior.series.starts) - 1
    copies = -(-min(_PEOPLE_PER_PARAMETER * len(vector), _MOST_GROUPS) // people)
    rows = np.tile(np.arange(len(series)), copies)
    many = replace(series[rows], person=np.cumsum(np.isinf(series.gaps)[rows]))
    values = posterior.dynamics(vector).simulate(many, np.random.default_rng(0))
    many = replace(many, values=np.where(np.isnan(many.values), np.nan, values))
    _, gradients = replace(posterior, series=many).likelihood(vector, min(copies * people, _MOST_GROUPS))
    outer, share = gradients.T @ gradients / (copies * people / everyone), 0.1 * (len(vector) / len(gradients)) ** 2
    # With few gradients to a parameter, their spread misses some directions.
    diagonal = share * np.diag(outer) + posterior.prior_curvature(vector)
    return np.asarray(cholesky(outer + np.diag(diagonal)))
