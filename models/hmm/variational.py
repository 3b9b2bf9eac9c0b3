"""The E-step: each person's posterior as q(states, doses) q(personal effects).

A case's expected log density is linear in the second moments of `(point - personal part, 1, dose)`, and so is all
that the M-step needs.
"""

from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats
from nigra.models.hmm.batches import Room
from nigra.models.hmm.chain import forward_backward, powers, step_counts
from nigra.models.hmm.moments import second_moments
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.personal import infer_effects
from nigra.models.hmm.sequences import Sequences

SWEEPS = 6
SETTLED = 1e-4


@dataclass(frozen=True)
class Posterior:
    """What is believed about each person, and the sums over people that the M-step needs."""

    weights: Floats  # (cases, states): P(state, dose | all the person's visits)
    bounds: Floats  # (people,): a lower bound of each log likelihood, exact without personal effects
    personal_means: Floats  # (people, effects, size)
    personal_variances: Floats  # (people, effects, size)
    moves: Floats  # (states, states): expected single steps
    moments: Floats  # (states, size + 2, size + 2): expected sums of squares of (x's residual, 1, dose)


def infer(parameters: Parameters, data: Sequences, weights: Floats, keep_states: bool = False) -> Posterior:
    """Update the personal effects from `weights`, and then the states."""
    if len(data.parts) == 1:
        return Posterior(*_infer(parameters, data, weights, keep_states, data.room))
    shares = np.split(weights, np.cumsum([len(part.doses) for part in data.parts[:-1]]))
    results = [
        _infer(parameters, part, share, keep_states, data.room) for part, share in zip(data.parts, shares, strict=True)
    ]
    *by_person, moves, moments = zip(*results, strict=True)
    return Posterior(*map(np.concatenate, by_person), np.sum(moves, axis=0), np.sum(moments, axis=0))  # type: ignore[call-arg]


def converge(parameters: Parameters, data: Sequences, weights: Floats) -> Posterior:
    """Repeat `infer` under the same parameters."""
    for _ in range(SWEEPS):
        posterior = infer(parameters, data, weights)
        if np.abs(posterior.weights - weights).max() < SETTLED:
            break
        weights = posterior.weights
    return posterior


def _infer(
    parameters: Parameters, data: Sequences, weights: Floats, keep_states: bool, room: Room
) -> tuple[Floats, ...]:
    (gaps, gap), size = data.gaps, parameters.means.shape[1]
    effects, densities, precisions = infer_effects(parameters, data, weights, room)
    moves = powers(parameters.transition, gaps)
    updated, bounds, flows = forward_backward(data.starts, data.cases, parameters.initial, moves, gap, densities, room)
    weights = weights if keep_states else updated

    # From the moments of the points to those of x's residuals, which each pattern sees only in part.
    seen = second_moments(data, weights, effects, parameters.dose_powers, room)
    lines = np.array([parameters.means, parameters.drug_effects]).swapaxes(0, 1)
    seen[..., :size, :] -= lines.mT @ seen[..., size:, :]
    seen[..., :size] -= seen[..., size:] @ lines
    if not data.evidence.is_direct:
        gain = parameters.covariances @ precisions
        seen[..., :size, :] = gain @ seen[..., :size, :]
        seen[..., :size] = seen[..., :size] @ gain.mT
        seen[..., :size, :size] += seen[..., size, size, None, None] * (np.eye(size) - gain) @ parameters.covariances
    steps = step_counts(parameters.transition, gaps, flows)
    return weights, bounds - effects.divergences, effects.means, effects.variances, steps, seen.sum(axis=0)
