"""The E-step: each person's posterior as q(states, doses) q(personal effects).

A case's expected log density is linear in the second moments of `(point - personal part, 1, dose)`, and so is all
that the M-step needs.
"""

from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats
from nigra.models.hmm.batches import Room
from nigra.models.hmm.chain import forward_backward, powers, step_counts
from nigra.models.hmm.moments import NEGLIGIBLE, second_moments
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.personal import Effects, densities_of, infer_effects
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


def converge(parameters: Parameters, data: Sequences, starts: list[Floats]) -> tuple[Floats, Floats]:
    """The weights and the bounds at which `infer` comes to rest from each of the `starts`, along a first axis."""
    weights, bounds = np.array(starts), np.empty((len(starts), data.num_people))
    first_case = first_person = 0
    for part in data.parts:
        cases = slice(first_case, first_case := first_case + len(part.doses))
        people = slice(first_person, first_person := first_person + part.num_people)
        emission = densities_of(parameters, part)
        for own, bound in zip(weights[:, cases], bounds[:, people], strict=True):
            for _ in range(SWEEPS):
                _, updated, bound[:], _ = _sweep(parameters, part, emission, own, data.room)
                own[:], change = updated, np.abs(updated - own).max()
                if change < SETTLED:
                    break
    return weights, bounds


def _sweep(
    parameters: Parameters, data: Sequences, emission: tuple[Floats, Floats], weights: Floats, room: Room
) -> tuple[Effects, Floats, Floats, Floats]:
    """The personal effects, then the new weights, each person's bound and the flows of `forward_backward`."""
    effects, densities = infer_effects(parameters, data, *emission, weights, room)
    chain = parameters.initial, powers(parameters.transition, data.gaps[0]), data.gaps[1]
    updated, bounds, flows = forward_backward(data.starts, data.cases, *chain, densities, room)
    return effects, updated, bounds - effects.divergences, flows


def _infer(
    parameters: Parameters, data: Sequences, weights: Floats, keep_states: bool, room: Room
) -> tuple[Floats, ...]:
    emission = densities_of(parameters, data)
    effects, updated, bounds, flows = _sweep(parameters, data, emission, weights, room)
    weights = weights if keep_states else updated
    seen = second_moments(data, weights, effects, parameters.dose_powers, room)
    moments = _of_residuals(parameters, seen, None if data.evidence.is_direct else emission[0])
    moves = step_counts(parameters.transition, data.gaps[0], flows)
    return weights, bounds, effects.means, effects.variances, moves, moments


def _of_residuals(parameters: Parameters, seen: Floats, precisions: Floats | None) -> Floats:
    """From each pattern's moments of the points to those of x's residuals, which it may see only in part."""
    size = parameters.means.shape[1]
    covariances, lines = parameters.covariances, np.stack([parameters.means, parameters.drug_effects], axis=1)
    if precisions is None:
        return _about(lines, seen[0])
    moments = np.empty(seen.shape[1:])
    for state, covariance in enumerate(covariances):
        counts = seen[:, state, size, size]
        used = np.flatnonzero(counts > NEGLIGIBLE)  # a rare pattern is in few states
        own, gain = _about(lines[state], seen[used, state]), covariance @ precisions[used, state]
        own[:, :size] = gain @ own[:, :size]
        own[..., :size] = own[..., :size] @ gain.mT
        moments[state] = own.sum(axis=0)
        moments[state, :size, :size] += np.tensordot(counts[used], np.eye(size) - gain, 1) @ covariance
    return moments


def _about(lines: Floats, moments: Floats) -> Floats:
    """The `moments` of (point, 1, dose), changed in place to those of the point's distance from a state's line."""
    moments[..., :-2, :] -= lines.mT @ moments[..., -2:, :]
    moments[..., :-2] -= moments[..., -2:] @ lines
    return moments
