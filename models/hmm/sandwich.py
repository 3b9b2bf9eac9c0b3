"""Intervals for the contrastive model, from each person's influence on each estimate."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import t as student

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.estimates import Estimates
from nigra.models.hmm.factors import Factors, project_new
from nigra.models.hmm.linalg import inverses

METHOD = "sandwich, clustered by person"


def estimates(
    factors: Factors, data: list[Floats], people: list[Ints], freedom: float | None, scale: Floats, names: Sequence[str]
) -> tuple[list[Estimates], Floats]:
    """The groups' means and noise, and the loadings, in the measures' units; and the patients' `Readout.errors`.

    Each visit's influence on the mean and covariance of the measures is carried to the parameters. Loadings are
    known only up to a rotation of their space, so theirs is the influence with the rotation held still.
    """
    families, readout_errors = [], []
    shared = factors.num_shared
    spaces = [("target_loading", slice(shared, None)), ("shared_loading", slice(shared))]
    parts = zip(("patients", "controls"), data, people, factors.groups, spaces, (None, shared), strict=False)
    for label, values, person, group, (space, block), used in parts:
        loadings, observed = factors.loadings[:, :used], ~np.isnan(values)
        latents = project_new(values, group, loadings, freedom)
        starts = np.flatnonzero(np.diff(person, prepend=-1))
        people_seen = np.add.reduceat(observed, starts).astype(bool).sum(axis=0)
        reach = np.where(people_seen > 1, student.ppf(0.975, np.maximum(people_seen - 1, 1)), np.nan)
        unit = np.where(people_seen > 1, scale, np.nan)

        means, weights = latents.means, observed * latents.weights[:, None]
        residuals = np.where(observed, values - group.mean - means @ loadings.T, 0)
        spread = np.tensordot(np.bincount(latents.pattern) / len(means), latents.covariances, 1)
        unexplained = np.clip(1 - ((loadings @ spread) * loadings).sum(axis=1) / group.noise, 0.05, 1)
        residuals /= unexplained  # fitted latents absorb the rest of a measure's noise
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        counts = np.maximum(observed.sum(axis=0), 1)

        influence = shares * residuals + means @ loadings.T / len(means)
        mean_error = _error(influence, starts)
        bounds = (unit * (group.mean + side * reach * mean_error) for side in (0, -1, 1))
        families.append(Estimates.of("mean", [[label], names], *bounds))

        squares, variance = (
            weights * latents.inflations[:, None] * residuals**2,
            group.noise * latents.inflations.mean(),
        )
        influence = (squares - observed * squares.sum(axis=0) / counts) / counts
        noise_error = _error(influence, starts)
        factor = np.exp(reach * noise_error / variance / 2)
        noise = unit * np.sqrt(variance)
        families.append(Estimates.of("noise_sd", [[label], names], noise, noise / factor, noise * factor))

        second = means.T @ means / len(means)
        scores = means @ inverses(second + 1e-9 * np.eye(len(second)))[0]
        own, errors = loadings[:, block], np.empty_like(loadings[:, block])
        for axis, score in enumerate(scores[:, block].T):
            moved = means * score[:, None] - np.eye(len(second))[block][axis]
            moved[:, block] /= 2
            errors[:, axis] = _error(shares * residuals * score[:, None] + moved @ loadings.T / len(means), starts)
        bounds = (unit[:, None] * (own + side * reach[:, None] * errors) for side in (0, -1, 1))
        families.append(Estimates.of(space, [names, range(1, own.shape[1] + 1)], *bounds))
        loading_error = np.sqrt((errors**2).sum(axis=1) / max(own.shape[1], 1))
        readout_errors.append(scale * np.stack([mean_error, loading_error, scale * noise_error]))
    return families, readout_errors[0]


def _error(influence: Floats, starts: Ints) -> Floats:
    error: Floats = np.linalg.norm(np.add.reduceat(influence - influence.mean(axis=0), starts), axis=0)
    return error
