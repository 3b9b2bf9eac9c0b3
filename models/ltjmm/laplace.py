"""The posterior's mode, and the approximation that has its curvature there."""

import numpy as np
from scipy.optimize import minimize

from nigra.errors import ConvergenceError
from nigra.models.frames import Floats
from nigra.models.ltjmm.approximation import Approximation, Ridges
from nigra.models.ltjmm.posterior import Density, Posterior

MAX_ROUNDS = 6
TOLERANCE = 0.01  # how far the mode may still be, in posterior SDs
LEAST_CURVATURE = 0.01  # that of the widest prior
VERDICTS = {
    True: "Converged: the Laplace fit reached the posterior's mode.",
    False: 'Not converged: the posterior has no clear mode; use method="nuts", or fewer outcomes or covariates.',
}


def approximate(posterior: Posterior) -> tuple[Approximation, bool]:
    """The Laplace approximation, and whether it sits at a true maximum.

    Each round climbs by L-BFGS in the coordinates that the last round's curvature makes round.
    """
    density, mode = posterior.density(), posterior.start()
    root = np.eye(posterior.size) / np.sqrt(posterior.num_people)
    for _ in range(MAX_ROUNDS):
        mode = _climb(density, mode, root)
        curvature, axes = np.linalg.eigh(_curvature(density, mode))
        root = axes / np.sqrt(np.abs(curvature).clip(LEAST_CURVATURE))
        if found := bool(curvature[0] > 0 and np.linalg.norm(density(mode)[1] @ root) < TOLERANCE):
            break
    return Approximation.at_mode(mode, root @ root.T, Ridges.of(posterior)), found


def _climb(density: Density, start: Floats, root: Floats) -> Floats:
    def loss(white: Floats) -> tuple[float, Floats]:
        value, gradient = density(start + root @ white)
        return -value, -gradient @ root

    options = {"maxiter": 500, "ftol": 0, "gtol": TOLERANCE / len(start) ** 0.5 / 10}
    result = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start + root @ result.x)


def _curvature(density: Density, point: Floats, step: float = 1e-6) -> Floats:
    """Minus the Hessian, by differences of the exact gradient."""
    gradient = density(point)[1]
    rows = np.array([gradient - density(point + move)[1] for move in step * np.eye(len(point))]) / step
    if not np.isfinite(rows).all():
        raise ConvergenceError("The posterior has no finite peak; leave out any outcome that is free of noise.")
    return np.asarray((rows + rows.T) / 2)
