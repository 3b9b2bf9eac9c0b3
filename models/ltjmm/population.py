"""What a fit learned about the population: all that scoring a person needs."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import polar

from nigra.models.flags import USUAL_SDS, Ranges, outside
from nigra.models.frames import Bools, Floats, Frame
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.kalman import Packed
from nigra.models.ltjmm.parameters import Effects, Parameters
from nigra.models.panel import Panel
from nigra.models.scales import Scale

SCORING_DRAWS = 32
DIMENSIONS = {
    "beta": ["outcome", "covariate"],
    "gamma": ["outcome"],
    "sigma": ["outcome"],
    "tau": ["variance_covariate"],
    "sd": ["effect"],
    "correlation": ["pair"],
}


@dataclass(frozen=True)
class Columns:
    """The columns that a model reads, and each outcome's scale."""

    scales: dict[str, Scale]
    covariates: list[str]
    variance_covariates: list[str]

    @property
    def outcomes(self) -> list[str]:
        return list(self.scales)

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(self.covariates + self.variance_covariates))

    def panel(self, visits: Frame) -> Panel:
        return Panel.of(visits, optional=self.outcomes + self.predictors)

    def scores(self, panel: Panel) -> Floats:
        """The (rows, outcomes) values on the model's scale."""
        values = panel.matrix(self.outcomes)
        for column, scale in zip(values.T, self.scales.values(), strict=True):
            column[:] = scale.to_scores(column)
        return values

    def complete(self, panel: Panel) -> Bools:
        """The rows that have every covariate."""
        return np.asarray(~np.isnan(panel.matrix(self.predictors)).any(axis=1))

    def cohort(self, panel: Panel, rows: Bools) -> Cohort:
        arrays = self.scores(panel), panel.matrix(self.covariates), panel.matrix(self.variance_covariates)
        return Cohort.of(panel.person[rows], panel.years[rows], *(array[rows] for array in arrays))


@dataclass(frozen=True)
class Population:
    columns: Columns
    effects: Effects
    draws: Parameters  # a few that stand for the posterior
    usual: dict[str, Floats]  # the range of years, each covariate and each outcome's score, as `usual_range` gives it
    first_ranges: Ranges = field(default_factory=dict)

    @cached_property
    def packed(self) -> Packed:
        return Packed.of(self.draws, self.effects)

    @property
    def coordinates(self) -> dict[str, list[str]]:
        """The labels along each of the `DIMENSIONS`."""
        effects = self.effects.names(self.columns.outcomes)
        return {
            "outcome": self.columns.outcomes,
            "covariate": ["intercept", *self.columns.covariates],
            "variance_covariate": ["intercept", *self.columns.variance_covariates],
            "effect": effects,
            "pair": [f"{effects[j]},{effects[i]}" for i, j in zip(*self.effects.pairs, strict=True)],
        }

    @property
    def names(self) -> list[str]:
        """The parameters in the order of `Parameters.flat`, like `gamma[tremor]`."""
        labels = self.coordinates
        return [
            f"{name}[{','.join(index)}]"
            for name, dimensions in DIMENSIONS.items()
            for index in product(*(labels[dimension] for dimension in dimensions))
        ]

    def unusual(self, names: list[str], matrix: Floats) -> Bools:
        """Which cells of a (rows, names) matrix are unlike the training data."""
        return outside(self.usual, names, matrix)


def representatives(points: Floats, draws: Parameters, rng: np.random.Generator) -> Floats:
    """A few of the (chains, draws, size) `points`, nudged so that they stand for all.

    They get the posterior's exact mean, and its exact covariance in what a time shift depends on most: the sums over
    outcomes of beta and of gamma.
    """
    sums = np.concatenate([draws.beta.sum(axis=-2), draws.gamma.sum(axis=-1, keepdims=True)], axis=-1)
    sums, points = np.concatenate(list(sums)), np.concatenate(list(points))
    axes, mean = np.linalg.qr(sums - sums.mean(axis=0)).Q, points.mean(axis=0)
    chosen = rng.choice(len(points), SCORING_DRAWS, replace=False)
    few, few_axes = (array[chosen] - array[chosen].mean(axis=0) for array in (points, axes))
    even = polar(few_axes)[0]
    explained = axes.T @ (points - mean) * np.sqrt(SCORING_DRAWS / len(points))
    return np.asarray(mean + few + even @ (explained - even.T @ few))


def usual_range(values: Floats) -> Floats:
    """The mean less and plus `USUAL_SDS` SDs; for a 0/1 column, 0 and 1."""
    values = values[~np.isnan(values)]
    if np.isin(values, (0, 1)).all():
        return np.arange(2.0)
    return np.asarray(values.mean() + USUAL_SDS * values.std() * np.array([-1, 1]))
