"""What visits say about the vector that the HMM emits, and how that vector maps back to the measures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nigra.models.frames import Bools, Floats, Ints, distinct_rows
from nigra.models.hmm.linalg import inverses, marginalise, multiply_each

NO_INFORMATION = 1e-6
RARE = 0.01  # the share of the visits below which a pattern of missing cells is not worth its cost in a search


def varying(values: Floats) -> Bools:
    """Which columns have two different values."""
    result: Bools = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    return result


def least_values(values: Floats) -> Floats:
    return np.where((values < 0).any(axis=0), -np.inf, 0.0)


@dataclass(frozen=True)
class Readout:
    """Measures are `centre + loadings @ x`, plus independent noise of `variance` and `shared @ z` for normal z."""

    centre: Floats
    loadings: Floats
    shared: Floats
    variance: Floats
    least: Floats  # 0 for a measure that was never negative in training, else minus infinity
    errors: Floats  # (3, measures): the standard errors of the centre, of a typical loading and of `other_variance`

    @classmethod
    def of_cells(cls, values: Floats) -> Self:
        """For an x that is the standardised measures."""
        centre, scale, none = np.nanmean(values, axis=0), np.nanstd(values, axis=0), np.zeros(values.shape[1])
        return cls(centre, np.diag(scale), np.empty((len(none), 0)), none, least_values(values), np.tile(none, (3, 1)))

    def turned(self, axes: Floats) -> Self:
        """The same readout from `axes.T @ x`, for orthonormal axes."""
        return replace(self, loadings=self.loadings @ axes)

    def variances(self, covariances: Floats) -> Floats:
        """The variance that each covariance of x gives each measure."""
        size = self.loadings.shape[1] ** 2
        products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(-1, size)
        return (covariances.reshape(-1, size) @ products.T).reshape(*covariances.shape[:-2], len(products))

    @property
    def other_variance(self) -> Floats:
        """Each measure's variance given x."""
        variance: Floats = self.variance + (self.shared**2).sum(axis=1)
        return variance

    def draw(self, x: Floats, rng: np.random.Generator) -> Floats:
        shared = rng.normal(size=(len(x), self.shared.shape[1])) @ self.shared.T
        return rng.normal(self.centre + x @ self.loadings.T + shared, np.sqrt(self.variance))


@dataclass(frozen=True)
class Evidence:
    """A Gaussian likelihood of x for each visit: `view @ point ~ N(view @ x, diag(noise))`.

    Visits with the same `pattern` share a view. What a visit does not measure is a row of zeros in its view, so
    it counts for nothing, where a filled-in value would count as an ordinary one.
    """

    points: Floats  # (visits, size)
    pattern: Ints  # (visits,)
    views: Floats  # (patterns, size, size)
    noise: Floats  # (patterns, size)

    @classmethod
    def of_cells(cls, values: Floats) -> Self:
        """x itself, with NaN where a cell is missing."""
        observed = ~np.isnan(values)
        first, pattern = distinct_rows(observed)
        masks = observed[first]
        return cls(np.where(observed, values, 0), pattern, masks[:, None] * np.eye(values.shape[1]), 1.0 - masks)

    @classmethod
    def of_posteriors(cls, means: Floats, pattern: Ints, covariances: Floats) -> Self:
        """The likelihoods that turn a standard normal prior into these posteriors."""
        variances, axes = np.linalg.eigh(covariances)
        information = 1 / variances - 1
        information[information < NO_INFORMATION] = 0
        stretch = np.divide(1 + information, information, out=np.zeros_like(information), where=information > 0)
        points = multiply_each((axes * stretch[:, None]) @ axes.mT, pattern, np.ascontiguousarray(means))
        return cls(points, pattern, np.sqrt(information)[..., None] * axes.mT, np.ones_like(information))

    @cached_property
    def ranks(self) -> Ints:
        """How many directions each pattern measures."""
        ranks: Ints = self.views.any(axis=2).sum(axis=1)
        return ranks

    @property
    def is_direct(self) -> bool:
        """Whether every point is x itself."""
        return not self.noise.any()

    @cached_property
    def is_cells(self) -> bool:
        """Whether every point is x itself, but for missing cells."""
        return np.array_equal(self.views, (1 - self.noise)[:, None] * np.eye(self.noise.shape[1]))

    def take(self, visits: Ints) -> Self:
        used, pattern = np.unique(self.pattern[visits], return_inverse=True)
        return type(self)(self.points[visits], pattern, self.views[used], self.noise[used])

    def turned(self, axes: Floats) -> Self:
        """The same likelihoods of `axes.T @ x`, for orthonormal axes."""
        return replace(self, points=self.points @ axes, views=self.views @ axes)

    def precisions(self, covariances: Floats) -> tuple[Floats, Floats]:
        """For each pattern and covariance of x, the precision of a point about x's mean and the log normaliser."""
        if self.is_cells:
            inverse, log_determinant = (each.repeat(len(self.views), axis=0) for each in inverses(covariances[None]))
            if not self.is_direct:
                marginalise(inverse, log_determinant, self.noise > 0)
        else:
            views, noise = self.views[:, None], self.noise[:, None, None] * np.eye(self.noise.shape[1])
            inverse, log_determinant = inverses(views @ covariances @ views.mT + noise)
            inverse = views.mT @ inverse @ views
        return inverse, -(log_determinant + self.ranks[:, None] * np.log(2 * np.pi)) / 2

    def coarsened(self, covariance: Floats, limit: int) -> Self:
        """A cheaper likeness for searching, in which visits of rare patterns borrow the nearest common one."""
        if len(self.views) <= limit:
            return self
        spans = np.array_split(np.arange(len(self.points)), len(self.views) // 2000 + 1)
        shares = np.bincount(self.pattern) / len(self.pattern)
        common = np.argsort(-shares, kind="stable")[: limit - 1]
        if self.is_cells and self.ranks.max() == self.points.shape[1]:  # a complete visit can stand for any
            common = common[shares[common] >= RARE]
        common = np.union1d(common, [np.argmax(np.linalg.norm(self.views, axis=(1, 2)))])
        examples = self.take(np.unique(self.pattern, return_index=True)[1][common])
        targets = (covariance @ examples.precisions(covariance[None])[0]).reshape(len(common), -1)
        points, pattern = self.points.copy(), self.pattern.copy()
        for span in spans:
            part = self.take(span)
            gains = covariance @ part.precisions(covariance[None])[0][:, 0]
            distances = (targets**2).sum(axis=1) - 2 * gains.reshape(len(gains), -1) @ targets.T
            rare = ~np.isin(self.pattern[span], common)
            points[span[rare]] = multiply_each(gains, part.pattern, part.points)[rare]
            pattern[span[rare]] = common[distances.argmin(axis=1)][part.pattern[rare]]
        return type(self)(points, pattern, self.views, self.noise).take(np.arange(len(points)))
