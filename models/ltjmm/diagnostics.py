"""Whether a fit can be trusted."""

from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats

MAX_R_HAT = 1.01
MIN_ESS = 400
NEAR_ZERO = 1.7  # in SDs: the mean of a half-normal is 1.3


def flat_outcomes(gamma: Floats, outcomes: list[str]) -> list[str]:
    """The outcomes whose (chains, draws, outcomes) `gamma` is pressed against zero, as when one is turned wrongly."""
    flat = gamma.mean(axis=(0, 1)) < NEAR_ZERO * gamma.std(axis=(0, 1))
    return [outcomes[k] for k in np.flatnonzero(flat)]


@dataclass(frozen=True)
class Diagnostics:
    ess_bulk: Floats  # for each population parameter
    r_hat: Floats
    divergences: int
    gradients: int  # the cost of the whole run, tuning and discarded draws included

    @property
    def passed(self) -> bool:
        return bool((self.r_hat <= MAX_R_HAT).all() and (self.ess_bulk >= MIN_ESS).all() and not self.divergences)

    def verdict(self, names: list[str]) -> str:
        if self.divergences:
            return (
                f"Not converged: {self.divergences} transitions diverged even at the smallest step; leave out outcomes "
                'that few people have or that repeat another, or set effects="independent".'
            )
        figures = (
            f"the largest R-hat is {self.r_hat.max():.3f} ({names[np.argmax(self.r_hat)]}) and "
            f"the least bulk ESS is {self.ess_bulk.min():.0f} ({names[np.argmin(self.ess_bulk)]})"
        )
        if self.passed:
            return f"Converged: {figures}, with no divergences."
        return (
            f"Not converged: {figures}, against {MAX_R_HAT} and {MIN_ESS}; raise max_draws or leave that outcome out."
        )

    def metrics(self) -> dict[str, float]:
        return {
            "max_r_hat": float(self.r_hat.max()),
            "min_ess_bulk": float(self.ess_bulk.min()),
            "divergences": self.divergences,
            "gradients": self.gradients,
        }
