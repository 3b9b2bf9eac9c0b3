"""Variational EM for the contrastive latent variable model, on standardised measures with NaN for missing cells.

A visit's noise variance is divided by a gamma-distributed weight, which makes the noise Student t. The weight's
posterior mean is held to 1, 1/2, 1/4 and so on: visits with the same cells and weight then share one covariance.
"""

from dataclasses import dataclass, replace

import numpy as np

from nigra.models.frames import Bools, Floats, Ints, distinct_rows
from nigra.models.hmm.linalg import diagonals, inverses, multiply_each

TOLERANCE = 2e-6  # gain per observed cell at which the fit has converged
RELEVANT = 1.0  # the signal-to-noise ratio in a complete visit below which a dimension is pruned
UNUSUAL_HALVINGS = 4
MOST_HALVINGS = 60


@dataclass(frozen=True)
class Group:
    """The patients' or the controls' share of the parameters."""

    mean: Floats  # (measures,)
    noise: Floats  # (measures,): variances at weight 1


@dataclass(frozen=True)
class Latents:
    """The posterior of some visits' latent vectors."""

    means: Floats  # (visits, dimensions)
    pattern: Ints  # (visits,)
    covariances: Floats  # (patterns, dimensions, dimensions)
    masks: Bools  # (patterns, measures)
    halvings: Ints  # (visits,): of the weight under which these were found
    next_halvings: Ints  # (visits,): of the best weight given these
    bound: float

    @property
    def weights(self) -> Floats:
        return np.ldexp(1.0, -self.halvings)

    @property
    def unusual(self) -> Bools:
        return self.halvings >= UNUSUAL_HALVINGS

    @property
    def inflations(self) -> Floats:
        """What multiplies each visit's noise variance, capped so that one gross error cannot rule their mean."""
        return np.ldexp(1.0, np.minimum(self.halvings, UNUSUAL_HALVINGS))


@dataclass(frozen=True)
class Factors:
    """Loadings with the shared dimensions first, and the groups with the patients first."""

    loadings: Floats  # (measures, dimensions)
    num_shared: int
    groups: list[Group]


def project(
    values: Floats, group: Group, loadings: Floats, squares: Floats, halvings: Ints, freedom: float | None
) -> Latents:
    """The latent posterior at the given weights. `squares` holds each measure's expected `loadings loadings'`."""
    observed, size = ~np.isnan(values), loadings.shape[1]
    centred, weights = np.where(observed, values - group.mean, 0), 0.5**halvings
    first, pattern = distinct_rows(observed, halvings)
    information = (observed[first] * weights[first, None] / group.noise) @ squares.reshape(len(squares), size**2)
    covariances, log_determinants = inverses(np.eye(size) + information.reshape(len(first), size, size))
    pull = weights[:, None] * (centred @ (loadings / group.noise[:, None]))
    means = multiply_each(covariances, pattern, pull)

    cells = observed.sum(axis=1)
    distance = weights * (centred**2 @ (1 / group.noise)) - (pull * means).sum(axis=1)
    bound = -distance.sum() - log_determinants[pattern].sum() - observed.sum(axis=0) @ np.log(2 * np.pi * group.noise)
    best = halvings
    if freedom is not None:
        bound += ((freedom + cells) * np.log(weights) - freedom * (weights - 1)).sum()
        misfit = distance - (means**2).sum(axis=1) + size - diagonals(covariances).sum(axis=1)[pattern]
        ideal = (freedom + cells) / (freedom + misfit / weights)
        best = np.floor(-np.log2(ideal * np.log(2))).clip(0, MOST_HALVINGS).astype(np.int64)
    return Latents(means, pattern, covariances, observed[first], halvings, best, float(bound / 2))


def project_new(values: Floats, group: Group, loadings: Floats, freedom: float | None) -> Latents:
    """The latent posterior of visits whose weights are not yet known, each found on its own."""
    squares = loadings[:, :, None] * loadings[:, None]
    halvings, moving = np.zeros(len(values), dtype=np.int64), np.arange(len(values))
    while len(moving):
        best = project(values[moving], group, loadings, squares, halvings[moving], freedom).next_halvings
        moved = best > halvings[moving]
        moving = moving[moved]
        halvings[moving] = best[moved]
    return project(values, group, loadings, squares, halvings, freedom)


def first_guess(data: list[Floats], num_shared: int, num_target: int, floor: Floats) -> Factors:
    """The controls' principal axes, and then those of what the patients' covariance has beyond them."""
    means, covariances = [], []
    for values in data:
        observed = (~np.isnan(values)).astype(float)
        means.append(np.nansum(values, axis=0) / np.maximum(observed.sum(axis=0), 1))
        centred = np.nan_to_num(values - means[-1]).clip(-5, 5)
        covariances.append(centred.T @ centred / np.maximum(observed.T @ observed, 1))

    def axes(covariance: Floats, count: int) -> Floats:
        variances, vectors = np.linalg.eigh(covariance)
        leading: Floats = (vectors * np.sqrt(np.maximum(variances - np.median(variances), 1e-3)))[:, ::-1][:, :count]
        return leading

    shared = axes(covariances[-1], num_shared)
    loadings = np.hstack([shared, axes(covariances[0] - shared @ shared.T, num_target)])
    noises = [np.maximum(np.diag(covariance) / 2, floor) for covariance in covariances]
    return Factors(loadings, shared.shape[1], [Group(*pair) for pair in zip(means, noises, strict=True)])


def fit_factors(
    data: list[Floats], factors: Factors, floor: Floats, freedom: float | None, iterations: int
) -> tuple[Factors, list[float], bool]:
    """Fit the patients' and, if there are any, the controls' visits.

    Returns the factors, the bound since the last pruning, and whether it settled.
    """
    measures, size = factors.loadings.shape
    spread = np.tile(1e-4 * np.eye(size), (measures, 1, 1))  # the posterior covariance of each measure's loadings
    halvings = [np.zeros(len(values), dtype=np.int64) for values in data]
    cells = sum(np.isfinite(values).sum() for values in data)
    trace: list[float] = []
    for iteration in range(iterations):
        loadings = factors.loadings
        squares = loadings[:, :, None] * loadings[:, None] + spread
        latents = [
            project(values, group, loadings[:, :used], squares[:, :used, :used], start, freedom)
            for values, group, start, used in zip(
                data, factors.groups, halvings, (None, factors.num_shared), strict=False
            )
        ]
        relevance = diagonals(squares).mean(axis=0)  # the prior variance of each dimension's loadings
        divergence = (measures * np.log(relevance).sum() - inverses(spread)[1].sum()) / 2
        trace.append(sum(part.bound for part in latents) - float(divergence))
        settled = len(trace) > 1 and abs(trace[-1] - trace[-2]) < TOLERANCE * cells
        kept = _relevant(factors)
        if not kept.all() and (settled or iteration % 10 == 9) and iteration < iterations - 1:
            factors = replace(factors, loadings=loadings[:, kept], num_shared=int(kept[: factors.num_shared].sum()))
            spread, trace = spread[:, kept][:, :, kept], []
        elif settled:
            return factors, trace, True
        else:
            halvings = [part.next_halvings for part in latents]
            factors, spread = _maximise(data, factors, latents, relevance, floor)
    return factors, trace, False


def _relevant(factors: Factors) -> Bools:
    """The dimensions worth keeping, which always include the strongest target one."""
    signal = (factors.loadings**2).T @ (1 / factors.groups[0].noise)
    kept: Bools = signal >= RELEVANT
    kept[factors.num_shared + signal[factors.num_shared :].argmax()] = True
    return kept


def _maximise(
    data: list[Floats], factors: Factors, latents: list[Latents], relevance: Floats, floor: Floats
) -> tuple[Factors, Floats]:
    """Update the loadings' posterior, then each group's means and noise, and turn the axes."""
    measures, size = factors.loadings.shape
    precision, pull = np.tile(np.diag(1 / relevance), (measures, 1, 1)), np.zeros((measures, size))
    sums = []
    for values, group, part in zip(data, factors.groups, latents, strict=True):
        used, weights = part.means.shape[1], np.ldexp(1.0, -part.next_halvings)
        weighted = ~np.isnan(values) * weights[:, None]
        centred = np.where(weighted > 0, values - group.mean, 0)
        gram = (part.masks.T @ _pattern_moments(part, weights)).reshape(measures, used, used)
        cross = (weighted * centred).T @ part.means
        precision[:, :used, :used] += gram / group.noise[:, None, None]
        pull[:, :used] += cross / group.noise[:, None]
        sums.append((used, weighted, centred, gram, cross))
    spread = inverses(precision)[0]
    loadings = (spread @ pull[..., None])[..., 0]
    squares = loadings[:, :, None] * loadings[:, None] + spread

    groups = []
    for (used, weighted, centred, gram, cross), group, part in zip(sums, factors.groups, latents, strict=True):
        total = np.maximum(weighted.sum(axis=0), 1e-300)
        shift = (weighted * (centred - part.means @ loadings[:, :used].T)).sum(axis=0) / total
        misfit = (weighted * centred**2).sum(axis=0) - 2 * (cross * loadings[:, :used]).sum(axis=1) - total * shift**2
        misfit += (gram * squares[:, :used, :used]).sum(axis=(1, 2))
        counts = np.maximum((weighted > 0).sum(axis=0), 1)
        groups.append(Group(group.mean + shift, np.maximum(misfit / counts, floor)))

    # Whitening the latents and making the loadings orthogonal raises the bound, and saves EM hundreds of iterations.
    turn = np.zeros((size, size))
    moments = [
        part.means.T @ part.means + np.tensordot(np.bincount(part.pattern), part.covariances, 1) for part in latents
    ]
    for block, count in ((slice(factors.num_shared), len(latents)), (slice(factors.num_shared, size), 1)):
        visits = sum(len(part.means) for part in latents[:count])
        root = np.linalg.cholesky(np.sum([moment[block, block] for moment in moments[:count]], axis=0) / visits)
        turn[block, block] = root @ np.linalg.eigh(root.T @ squares.sum(axis=0)[block, block] @ root)[1][:, ::-1]
    return Factors(loadings @ turn, factors.num_shared, groups), turn.T @ spread @ turn


def _pattern_moments(part: Latents, weights: Floats) -> Floats:
    """The weighted sum of the latents' second moments in each pattern, flattened."""
    moments = np.bincount(part.pattern, weights)[:, None, None] * part.covariances
    order = np.argsort(part.pattern, kind="stable")
    rooted = (part.means * np.sqrt(weights)[:, None])[order]
    for moment, rows in zip(moments, np.split(rooted, np.cumsum(np.bincount(part.pattern))[:-1]), strict=True):
        moment += rows.T @ rows
    return moments.reshape(len(moments), part.means.shape[1] ** 2)
