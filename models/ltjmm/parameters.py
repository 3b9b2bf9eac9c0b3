"""The population parameters, and how a person's random effects are laid out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from nigra.models.frames import Bools, Floats, Ints


@dataclass(frozen=True)
class Effects:
    """A person's effects: an intercept for each outcome, then a slope for each outcome that is `sloped`.

    The last intercept is minus the sum of the others, so there is one free effect fewer.
    """

    sloped: Bools
    correlated: bool

    @property
    def outcome(self) -> Ints:
        """The outcome that each effect belongs to."""
        return np.concatenate([np.arange(len(self.sloped)), np.flatnonzero(self.sloped)])

    @property
    def slope(self) -> Ints:
        """Where each outcome's slope is among the effects; -1 if it has none."""
        return np.where(self.sloped, len(self.sloped) + np.cumsum(self.sloped) - 1, -1)

    @property
    def free(self) -> Ints:
        return np.delete(np.arange(len(self.outcome)), len(self.sloped) - 1)

    @property
    def basis(self) -> Floats:
        """The (effects, free effects) matrix that completes the free effects."""
        last = len(self.sloped) - 1
        basis = np.eye(len(self.outcome))[:, self.free]
        basis[last, :last] = -1
        return basis

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The later and the earlier free effect of each correlation."""
        later, earlier = np.tril_indices(len(self.free) if self.correlated else 0, -1)
        return later, earlier

    def names(self, outcomes: Sequence[str]) -> list[str]:
        """The free effects, like `slope:tremor`."""
        return [f"{'intercept' if j < len(outcomes) else 'slope'}:{outcomes[self.outcome[j]]}" for j in self.free]


@dataclass(frozen=True)
class Parameters:
    """Population parameters, with any leading axes for chains and draws."""

    beta: Floats  # (..., outcomes, 1 + covariates)
    gamma: Floats  # (..., outcomes)
    sigma: Floats  # (..., outcomes)
    tau: Floats  # (..., 1 + variance covariates)
    sd: Floats  # (..., free effects)
    correlation: Floats  # (..., pairs)

    def arrays(self) -> dict[str, Floats]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        return type(self)(*map(function, self.arrays().values()))

    def flat(self) -> Floats:
        """All parameters along one last axis."""
        leading = self.gamma.shape[:-1]
        return np.concatenate([array.reshape(*leading, -1) for array in self.arrays().values()], axis=-1)

    def covariance(self, effects: Effects) -> Floats:
        """The (..., effects, effects) covariance of a person's effects, the time shift aside."""
        correlation = np.zeros((*self.sd.shape, self.sd.shape[-1])) + np.eye(self.sd.shape[-1])
        later, earlier = effects.pairs
        correlation[..., later, earlier] = correlation[..., earlier, later] = self.correlation
        scaled = effects.basis * self.sd[..., None, :]
        return scaled @ correlation @ scaled.swapaxes(-1, -2)
