"""The posterior's mode, and the normal distribution that has its curvature there."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from nigra.errors import ConvergenceError
from nigra.models.frames import Floats
from nigra.models.ltjmm.posterior import Density, Posterior

MAX_ROUNDS = 6
TOLERANCE = 0.01  # how far the mode may still be, in posterior SDs
VERDICTS = {
    True: "Converged: the Laplace fit reached the posterior's mode.",
    False: 'Not converged: the posterior has no clear mode; use method="nuts", or fewer outcomes or covariates.',
}


@dataclass(frozen=True)
class Normal:
    """The distribution of `mean + root @ z` for a standard normal `z`."""

    mean: Floats
    root: Floats

    def points(self, white: Floats) -> Floats:
        return self.mean + white @ self.root.T

    def sample(self, chains: int, draws: int, rng: np.random.Generator) -> Floats:
        """Points in mirrored pairs, so that their mean is exact."""
        half = rng.normal(size=(-(-chains * draws // 2), len(self.mean)))
        return self.points(np.vstack([half, -half])[: chains * draws].reshape(chains, draws, -1))

    def whiten(self, density: Density) -> Density:
        """`density` as a function of `z`."""

        def evaluate(white: Floats) -> tuple[float, Floats]:
            value, gradient = density(self.mean + self.root.dot(white))
            return value, gradient.dot(self.root)

        return evaluate


def approximate(posterior: Posterior) -> tuple[Normal, bool]:
    """The Laplace approximation, and whether its mean is a true maximum.

    Each round climbs by L-BFGS in the coordinates that the last round's curvature makes round.
    """
    density = posterior.density()
    normal = Normal(posterior.start(), np.eye(posterior.size) / np.sqrt(posterior.num_people))
    for _ in range(MAX_ROUNDS):
        mode = normal.points(_climb(normal.whiten(density), posterior.size))
        curvature, axes = np.linalg.eigh(_curvature(density, mode))
        normal = Normal(mode, (axes / np.abs(curvature).clip(1e-2) ** 0.5) @ axes.T)
        if curvature[0] > 0 and np.linalg.norm(density(mode)[1] @ normal.root) < TOLERANCE:
            return normal, True
    return normal, False


def _climb(density: Density, size: int) -> Floats:
    def loss(white: Floats) -> tuple[float, Floats]:
        value, gradient = density(white)
        return -value, -gradient

    options = {"maxiter": 500, "ftol": 0, "gtol": TOLERANCE / size**0.5 / 10}
    return np.asarray(minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options).x)


def _curvature(density: Density, point: Floats, step: float = 1e-6) -> Floats:
    """Minus the Hessian, by differences of the exact gradient."""
    gradient = density(point)[1]
    rows = np.array([gradient - density(point + move)[1] for move in step * np.eye(len(point))]) / step
    if not np.isfinite(rows).all():
        raise ConvergenceError("The posterior has no finite peak; leave out any outcome that is free of noise.")
    return (rows + rows.T) / 2
