"""Item parameters by marginal likelihood, with the exact information from Louis's identity.

Each logit is linear in the parameters: `discrimination * severity + intercept`, where an item's intercepts are its
first one less a running sum of gaps. With equal steps an item has one gap; with free thresholds, one per threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logit, logsumexp

from nigra.models.frames import Floats, Ints
from nigra.models.irt.estimates import Estimate
from nigra.models.irt.item_moments import score_moments
from nigra.models.irt.items import MISSING, Item, log_interval
from nigra.models.irt.newton import Peak, Surface, climb

NODES = np.linspace(-6, 6, 61)
LOG_WEIGHTS = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)
# Small samples can put a maximum at infinity: an item that alone defines the severity, or a step that nobody took.
STEEPEST = 6.0
GAP_LIMITS = (1e-3, 12.0)
# Two items show little but the product of their discriminations. This is the prior SD of the difference.
PAIR_SPREAD = 0.5


@dataclass(frozen=True)
class Layout:
    """The parameters of one item: its discrimination, its first intercept, then its gaps."""

    name: str
    ratings: Floats
    equal_steps: bool

    @property
    def design(self) -> Floats:
        """(thresholds, parameters): the intercepts as a linear map."""
        count = len(self.ratings) - 1
        gaps = np.tri(count, count - 1, -1)
        if self.equal_steps and count > 1:
            gaps = gaps.sum(axis=1, keepdims=True)
        return np.column_stack([np.zeros(count), np.ones(count), -gaps])

    def item(self, parameters: Floats) -> Item:
        return Item(self.name, float(parameters[0]), self.design @ parameters, self.ratings)

    def start(self, codes: Ints, correlation: float) -> Floats:
        """A guess from the item's margins and its correlation with the other items."""
        loading = np.clip(1.1 * correlation, -0.85, 0.85)
        slope = 1.7 * loading / np.sqrt(1 - loading**2)
        counts = np.bincount(codes[codes != MISSING], minlength=len(self.ratings)) + 0.05
        share = 1 - np.cumsum(counts)[:-1] / counts.sum()
        intercepts, weights = logit(share) / np.sqrt(1 - loading**2), np.sqrt(share * (1 - share))
        rest = np.linalg.lstsq(self.design[:, 1:] * weights[:, None], intercepts * weights)[0]
        return np.concatenate([[slope], rest])

    def estimates(self, parameters: Floats, covariance: Floats) -> list[Estimate]:
        """The paper's thresholds and step, by the delta method; with free thresholds, the intercepts too."""
        slope, unit, design = parameters[0], np.eye(len(parameters)), self.design

        def linear(label: str, weights: Floats) -> Estimate:
            return Estimate.wald(label, float(weights @ parameters), float(np.sqrt(weights @ covariance @ weights)))

        def over_slope(label: str, weights: Floats) -> Estimate:
            value = weights @ parameters / slope
            gradient = (weights - value * unit[0]) / slope
            known = weights @ covariance @ weights > 0
            return Estimate.wald(label, value, known * np.sqrt(gradient @ covariance @ gradient))

        rows = [linear(f"discrimination[{self.name}]", unit[0])]
        if self.equal_steps:
            rows.append(over_slope(f"threshold[{self.name}]", -unit[1]))
            return rows + [over_slope(f"step[{self.name}]", gap) for gap in unit[2:]]
        labels = {f"[{self.name},{rating:g}]": row for rating, row in zip(self.ratings[1:], design, strict=True)}
        rows += [over_slope(f"threshold{label}", -row) for label, row in labels.items()]
        return rows + [linear(f"intercept{label}", row) for label, row in labels.items()]


class ItemLikelihood:
    """The marginal likelihood of (people, items) category codes. All items' categories share one axis."""

    def __init__(self, layouts: Sequence[Layout], codes: Ints) -> None:
        designs = [layout.design for layout in layouts]
        self.sizes = sizes = np.array([len(layout.ratings) for layout in layouts])
        ends = np.cumsum([0, *(design.shape[1] for design in designs)])
        self.blocks = [slice(first, last) for first, last in pairwise(ends)]
        self.slopes = ends[:-1]
        # (categories, parameters): each category's slope, and the intercepts at its two edges.
        self.slope = np.eye(ends[-1])[self.slopes.repeat(sizes)]
        self.entry = block_diag(*(np.vstack([np.zeros(design.shape[1]), design]) for design in designs))
        self.exit = np.roll(self.entry, -1, axis=0)
        self.lowest, self.highest = ~self.entry.any(axis=1), ~self.exit.any(axis=1)

        rows = np.ascontiguousarray(codes, dtype=np.int16)
        _, first, self.counts = np.unique(rows.view(f"V{2 * len(sizes)}")[:, 0], return_index=True, return_counts=True)
        # In order of total score, the people whom a node concerns lie together.
        order = np.argsort(codes[first].sum(axis=1), kind="stable")
        patterns, self.counts = codes[first[order]], self.counts[order]
        self.patterns = np.ascontiguousarray(patterns.T, dtype=np.int64)
        self.chosen = np.zeros((len(patterns), sizes.sum()))
        pattern, item = np.nonzero(patterns != MISSING)
        self.chosen[pattern, (np.cumsum(sizes) - sizes)[item] + patterns[pattern, item]] = 1

    def limits(self) -> tuple[Floats, Floats]:
        lower, upper = (np.full(self.slope.shape[1], limit) for limit in GAP_LIMITS)
        lower[self.slopes], upper[self.slopes] = -STEEPEST, STEEPEST
        lower[self.slopes + 1], upper[self.slopes + 1] = -np.inf, np.inf
        return lower, upper

    def __call__(self, parameters: Floats) -> Surface:
        shift = np.outer(self.slope @ parameters, NODES)
        above = np.where(self.lowest, np.inf, self.entry @ parameters)[:, None]
        below = np.where(self.highest, -np.inf, self.exit @ parameters)[:, None]
        joint = self.chosen @ log_interval(shift, above, below) + LOG_WEIGHTS
        top = joint.max(axis=1, keepdims=True)
        posterior = np.exp(np.maximum(joint - top, -60))
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        expected = self.chosen.T @ (posterior * self.counts[:, None])  # (categories, nodes)

        reached, passed, squeeze = expit(shift + above), expit(shift + below), 1 / np.expm1(above - below)
        by_entry, by_exit = 1 - reached + squeeze, -passed - squeeze
        gap = self.entry - self.exit
        information = gap.T @ (gap * expected.sum(axis=1, keepdims=True) * squeeze * (1 + squeeze))
        for edge, chance in ((self.entry, reached), (self.exit, passed)):
            moments = (expected * chance * (1 - chance)) @ np.vander(NODES, 3, increasing=True)
            information += edge.T @ (edge * moments[:, :1] + self.slope * moments[:, 1:2])
            information += self.slope.T @ (edge * moments[:, 1:2] + self.slope * moments[:, 2:])

        derivatives = np.stack([by_entry, by_exit, (by_entry + by_exit) * NODES], axis=1)
        means, square = score_moments(self.patterns, self.sizes, self.counts, posterior, derivatives)
        design = self.entry + self.slope * self.lowest[:, None]
        means = means @ design
        scores = means * self.counts[:, None]
        information += scores.T @ means - design.T @ square @ design
        return Surface(float(self.counts @ (top + np.log(total))[:, 0]), scores, information)


def calibrate(layouts: Sequence[Layout], codes: Ints, tie_pair: bool) -> tuple[Peak, float, list[slice]]:
    """The peak, the log-likelihood there, and where each item's parameters lie in it."""
    likelihood = ItemLikelihood(layouts, codes)
    guesses = zip(layouts, codes.T, _rest_correlations(codes), strict=True)
    start = np.concatenate([layout.start(column, correlation) for layout, column, correlation in guesses])
    tie = np.zeros(len(start))
    if tie_pair and len(layouts) == 2:
        tie[likelihood.slopes] = np.copysign(1, start[likelihood.slopes]) * [1, -1] / PAIR_SPREAD

    def with_prior(parameters: Floats) -> Surface:
        surface, apart = likelihood(parameters), float(tie @ parameters)
        scores = np.vstack([surface.scores, -apart * tie])
        return Surface(surface.value - apart**2 / 2, scores, surface.information + np.outer(tie, tie))

    peak = climb(with_prior, start, *likelihood.limits())
    return peak, float(peak.surface.value + (tie @ peak.point) ** 2 / 2), likelihood.blocks


def _rest_correlations(codes: Ints) -> Floats:
    """Roughly each item's correlation with the severity, signed so that most items rise with it."""
    values = np.where(codes == MISSING, np.nan, codes)
    standard = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    rated = (codes != MISSING).astype(float)
    correlation = standard.T @ standard / np.maximum(rated.T @ rated, 1)
    np.fill_diagonal(correlation, 0)
    np.fill_diagonal(correlation, np.abs(correlation).max(axis=1))
    sizes, axes = np.linalg.eigh(correlation)
    loadings: Floats = axes[:, -1] * np.sqrt(sizes[-1]) * np.copysign(1, axes[:, -1].sum())
    return loadings
