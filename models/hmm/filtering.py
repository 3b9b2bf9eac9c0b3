"""States as of each visit, and in hindsight.

The filter carries one Gaussian belief about the personal effects for each state. Where paths meet, their beliefs are
merged by matching moments (the interacting multiple model filter), so nothing from a later visit is ever used. It is
exact without personal effects, and at a person's first visit.
"""

from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.batches import Room
from nigra.models.hmm.beliefs import Beliefs, Visit, filter_people
from nigra.models.hmm.chain import forward_backward, powers, viterbi
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences
from nigra.models.lanes import LANES


@dataclass(frozen=True)
class Filtered:
    """Beliefs after each visit, given the person's visits so far."""

    probabilities: Floats  # (visits, states)
    log_emission: Floats  # (visits, states): the visit's log density given the state and the earlier visits
    log_likelihood: Floats  # (visits,): its log density given the earlier visits
    distance: Floats  # (visits,): its squared Mahalanobis distance from the nearest state
    means: Floats  # (kept visits, states, effects * size): of the personal effects, given the state
    covariances: Floats  # (kept visits, states, effects * size, effects * size)


def run_filter(parameters: Parameters, data: Sequences, keep: Ints | None = None) -> Filtered:
    """Filter everybody, and keep the personal effects at the distinct visits `keep`."""
    visits, states, length = len(data.steps), parameters.num_states, parameters.personal_variances.size
    keep = np.arange(0) if keep is None else keep
    slots = np.full(visits, -1)
    slots[keep] = np.arange(len(keep))
    by_visit = np.empty((visits, states)), np.empty((visits, states)), np.empty(visits), np.full(visits, np.inf)
    kept = np.empty((len(keep), states, length)), np.empty((len(keep), states, length, length))
    end = 0
    for part in data.parts:
        span = slice(end, end := end + len(part.steps))
        gaps, gap = part.gaps
        filter_people(
            (_seats(part), part.starts, part.cases, gap, part.evidence.pattern, slots[span]),
            (part.evidence.points, part.doses, parameters.design(part.doses)),
            (parameters.means, parameters.drug_effects, *part.evidence.precisions(parameters.covariances)),
            (parameters.initial, powers(parameters.transition, gaps), parameters.personal_variances.ravel()),
            (*(result[span] for result in by_visit), *kept),
            _scratch(parameters, int(np.diff(part.cases).max()), data.room),
        )
    return Filtered(*by_visit, *kept)


def _seats(data: Sequences) -> Ints:
    """(blocks, LANES): the people, with those who need equal work together, and the last in any spare lanes."""
    order = np.lexsort((np.diff(data.starts), np.diff(data.cases[data.starts]) > np.diff(data.starts)))
    return np.pad(order, (0, -len(order) % LANES), "edge").reshape(-1, LANES)


def _scratch(parameters: Parameters, cases: int, room: Room) -> tuple[Beliefs, Beliefs, Beliefs, Visit]:
    (effects, size), length = parameters.personal_variances.shape, parameters.personal_variances.size

    def beliefs(name: str, count: int) -> Beliefs:
        shapes = [count], [count, length], [count, length, length]
        return Beliefs(*(room(f"{name} {len(shape)}", *shape) for shape in shapes))

    shapes = [size], [size], [size, size], [effects], [length], [2, length], [1]
    visit = Visit(*(room(name, *shape) for name, shape in zip(Visit._fields, shapes, strict=True)))
    return beliefs("states", parameters.num_states), beliefs("merged", 1), beliefs("cases", cases), visit


def look_back(parameters: Parameters, data: Sequences, filtered: Filtered) -> tuple[Floats, Ints]:
    """State probabilities and the most probable path given all of each person's visits, by Kim's backward pass.

    The factorised posterior of training is as often right, but surer than it should be.
    """
    gaps, gap = data.gaps
    chain = parameters.initial, powers(parameters.transition, gaps), gap, filtered.log_emission
    return forward_backward(data.starts, np.arange(len(gap) + 1), *chain, data.room)[0], viterbi(data.starts, *chain)
