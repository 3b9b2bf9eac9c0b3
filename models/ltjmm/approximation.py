"""A near-normal stand-in for the posterior: the Laplace fit's answer, and the coordinates that NUTS moves in.

An outcome that is seen once cannot tell its noise from its random intercept. The posterior then has a long ridge,
along which many parameters move with that outcome's noise variance. The ridge is curved, so no mass matrix can undo
it; a shear does, and as a shear preserves volume, the density needs no correction.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from nigra.models.frames import Floats, Ints
from nigra.models.ltjmm.posterior import Density, Posterior

PRIOR_WEIGHT = 0.3  # of the present scale when refining, in points per parameter


@dataclass(frozen=True)
class Ridges:
    """The coordinates of the sigmas that have a ridge."""

    index: Ints
    bend: float  # of their softplus

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        return cls(posterior.ends[0] + np.flatnonzero(~posterior.effects.sloped), posterior.bend)

    def features(self, points: Floats) -> tuple[Floats, Floats]:
        """Each noise variance, then each one's square; and the derivative of each variance by its coordinate."""
        scaled = points[..., self.index] / self.bend
        sigma = self.bend * np.logaddexp(0, scaled)
        variance = sigma * sigma
        return np.concatenate([variance, variance * variance], axis=-1), 2 * sigma * expit(scaled)


@dataclass(frozen=True)
class Approximation:
    """The distribution of `y + features(y) @ shear`, with `y = offset + root @ z` for a standard normal `z`."""

    offset: Floats
    root: Floats
    ridges: Ridges
    shear: Floats  # (features, size), zero in the ridges' own columns

    @classmethod
    def at_mode(cls, mode: Floats, covariance: Floats, ridges: Ridges) -> Self:
        """The normal at the mode, bent so that what moves with a ridge's sigma is linear in its variance."""
        index, (features, slopes) = ridges.index, ridges.features(mode)
        own = covariance[np.ix_(index, index)]
        regression = np.linalg.solve(own, covariance[index])
        rest = covariance - covariance[:, index] @ regression
        rest[np.ix_(index, index)] = own
        shear = np.vstack([regression / slopes[:, None], np.zeros_like(regression)])
        shear[:, index] = 0
        return cls(mode - features @ shear, matrix_power(rest, 0.5), ridges, shear)

    def points(self, white: Floats) -> Floats:
        straight = self.offset + white @ self.root.T
        return straight + self.ridges.features(straight)[0] @ self.shear

    def white(self, points: Floats) -> Floats:
        """The inverse of `points`."""
        straight = points - self.ridges.features(points)[0] @ self.shear
        return np.asarray(np.linalg.solve(self.root, (straight - self.offset).T).T)

    def sample(self, chains: int, draws: int, rng: np.random.Generator) -> Floats:
        """Points in mirrored pairs, so that chance does not move their mean."""
        half = rng.normal(size=(-(-chains * draws // 2), len(self.offset)))
        return self.points(np.vstack([half, -half])[: chains * draws].reshape(chains, draws, -1))

    def whiten(self, density: Density) -> Density:
        """`density` as a function of `z`."""
        offset, root, ridges, shear, count = self.offset, self.root, self.ridges, self.shear, len(self.ridges.index)

        def evaluate(white: Floats) -> tuple[float, Floats]:
            point = offset + root.dot(white)
            features, slopes = ridges.features(point)
            value, gradient = density(point + features.dot(shear))
            pull = shear.dot(gradient)
            gradient[ridges.index] += slopes * (pull[:count] + 2 * features[:count] * pull[count:])
            return value, gradient.dot(root)

        return evaluate

    def refined(self, points: Floats, density: Density) -> Self:
        """Refitted to `points` of the posterior and their gradients, which say far more than the points alone.

        The covariance is the geometric mean of the points' and the inverse of the gradients', which is exact for a
        normal. Directions that so few points cannot judge keep their present scale.
        """
        index, size = self.ridges.index, len(self.offset)
        gradients = np.array([density(point)[1] for point in points])
        gradients[:, index] = 0
        inverse, prior = np.linalg.inv(self.root), PRIOR_WEIGHT * size / len(points) * np.eye(size)
        steepness = np.cov((gradients @ self.root).T) + prior
        half, inverse_half = matrix_power(steepness, 0.5), matrix_power(steepness, -0.5)
        design = np.column_stack([np.ones(len(points)), self.ridges.features(points)[0]])
        root = self.root
        for _ in range(3):
            # For a normal, a point plus its covariance times its gradient is the mean itself.
            fit = np.linalg.lstsq(design, points + gradients @ root @ root.T)[0]
            residuals = points - design @ fit
            residuals[:, index] = 0
            spread = np.cov((residuals @ inverse.T).T) + prior
            root = self.root @ matrix_power(inverse_half @ matrix_power(half @ spread @ half, 0.5) @ inverse_half, 0.5)
        root[index], root[:, index], fit[:, index] = 0, 0, 0
        root[index, index], fit[0, index] = points[:, index].std(axis=0), points[:, index].mean(axis=0)
        return replace(self, offset=fit[0], root=root, shear=fit[1:])


def matrix_power(matrix: Floats, power: float) -> Floats:
    """Of a symmetric matrix, with its eigenvalues made positive."""
    values, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * np.abs(values) ** power) @ axes.T)
