"""Newton's method within limits, which serves both the item fit and the dose fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nigra.errors import ConvergenceError
from nigra.models.frames import Bools, Floats

MAX_ITERATIONS = 200
TOLERANCE = 1e-5  # of the log-likelihood that is left to gain
TRUSTED_GAIN = 0.01  # so near the top, the quadratic is more exact than a difference of two sums
LONGEST_STEP = 1.5
FLAT = 1e-9  # an eigenvalue of the scaled information that counts as none


@dataclass(frozen=True)
class Surface:
    """A log-likelihood near one point."""

    value: float
    scores: Floats  # (people, parameters): each person's share of the gradient
    information: Floats  # minus the Hessian


@dataclass(frozen=True)
class Peak:
    """Where a climb ended."""

    point: Floats
    surface: Surface
    held: Bools  # the parameters that ended at a limit
    iterations: int
    fault: str | None

    def covariance(self, robust: bool = False) -> Floats:
        """The inverse information or, if `robust`, the sandwich. It is 0 for held parameters and NaN after a fault."""
        if self.fault:
            return np.full_like(self.surface.information, np.nan)
        free = np.ix_(~self.held, ~self.held)
        inverse = np.zeros_like(self.surface.information)
        inverse[free] = np.linalg.inv(self.surface.information[free])
        if not robust:
            return inverse
        influence = self.surface.scores @ inverse
        return influence.T @ influence * len(influence) / (len(influence) - len(self.point))


def climb(survey: Callable[[Floats], Surface | None], start: Floats, lower: Floats, upper: Floats) -> Peak:
    """Maximise a log-likelihood. `survey` gives None at a point that the model does not allow."""
    point = start.clip(lower, upper)
    if (surface := survey(point)) is None:
        raise ConvergenceError("The likelihood cannot be computed at the starting values; check the data's units.")
    for iteration in range(MAX_ITERATIONS):
        gradient = surface.scores.sum(axis=0)
        step, held, curved = _direction(gradient, surface.information, point <= lower, point >= upper)
        gain = gradient @ step / 2
        if gain < TOLERANCE:
            return Peak(point, surface, held, iteration, None if curved else "ended where the likelihood is flat")
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(step == 0, np.inf, (np.where(step > 0, upper, lower) - point) / step)
        # A hair past the nearest limit, so that clipping lands on it exactly.
        longest = min(1.0, LONGEST_STEP / np.abs(step).max(), room.min() * (1 + 1e-9) + 1e-12)
        slack = TRUSTED_GAIN if curved and gain < TRUSTED_GAIN else 1e-9
        for length in longest * 0.4 ** np.arange(15):
            candidate = (point + length * step).clip(lower, upper)
            if (trial := survey(candidate)) is not None and trial.value > surface.value - slack:
                point, surface = candidate, trial
                break
        else:
            return Peak(point, surface, held, iteration, "found no step that improves the likelihood")
    return Peak(point, surface, held, MAX_ITERATIONS, f"was still moving after {MAX_ITERATIONS} iterations")


def _direction(gradient: Floats, information: Floats, at_lower: Bools, at_upper: Bools) -> tuple[Floats, Bools, bool]:
    """An uphill step, the parameters that a limit holds, and whether the rest curve like a peak."""
    held = (at_lower & (gradient <= 0)) | (at_upper & (gradient >= 0))
    while True:
        block = information[np.ix_(~held, ~held)]
        scale = np.sqrt(np.abs(np.diag(block)) + FLAT)
        values, vectors = np.linalg.eigh(block / np.outer(scale, scale))
        step = np.zeros_like(gradient)
        step[~held] = vectors @ (vectors.T @ (gradient[~held] / scale) / np.maximum(np.abs(values), FLAT)) / scale
        outward = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not outward.any():
            return step, held, bool((values > FLAT).all())
        held = held | outward
