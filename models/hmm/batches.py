"""Cases laid out for SIMD arithmetic, with one person in each lane.

People come in *blocks* of `LANES`. A block has a *group* of slots for each pattern among its people, and a *slot* holds
at most one case of each person. So all the lanes of a slot meet the same parameters.
"""

from math import prod
from typing import NamedTuple, Self

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.lanes import LANES, aligned


def offsets(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def across_lanes(array: Floats) -> Floats:
    """(..., n) as (..., chunks, LANES), padded with zeros."""
    result = np.zeros((*array.shape[:-1], -(-array.shape[-1] // LANES), LANES))
    from_lanes(result, array.shape[-1])[:] = array
    return result


def from_lanes(array: Floats, length: int) -> Floats:
    """A view that undoes `across_lanes`."""
    return array.reshape(*array.shape[:-2], array.shape[-2] * LANES)[..., :length]


class Room:
    """Scratch arrays with a last axis of lanes. Fresh ones for every iteration would cost a tenth of its time."""

    def __init__(self) -> None:
        self._buffers: dict[str, Floats] = {}

    def __call__(self, name: str, *shape: int) -> Floats:
        size = prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = aligned(size)
        return self._buffers[name][:size].reshape(*shape, LANES)


class Batches(NamedTuple):
    people: Ints  # block * LANES + lane -> person
    groups: Ints  # block -> first group
    patterns: Ints  # group -> pattern
    slots: Ints  # group -> first slot
    longest: int  # the most slots in a group
    cases: Ints  # (slots, LANES): -1 where a lane is idle
    values: Floats  # (slots, size + 2, LANES): the point, 1 and the dose; 0 where a lane is idle

    @classmethod
    def of(cls, person: Ints, pattern: Ints, values: Floats) -> Self:
        """Lay out each case's `values`. People with equally many cases sit together, which leaves few lanes idle."""
        people = np.bincount(person).argsort(kind="stable")
        (block, lane), kinds = np.divmod(people.argsort()[person], LANES), pattern.max() + 1
        keys, group = np.unique(block * kinds + pattern, return_inverse=True)
        queue = group * LANES + lane
        order = queue.argsort(kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - offsets(np.bincount(queue))[queue[order]]
        slots = offsets(np.bincount(queue, minlength=len(keys) * LANES).reshape(-1, LANES).max(axis=1))
        cases, laid = np.full((slots[-1], LANES), -1), aligned(slots[-1], values.shape[1])
        cases[slots[group] + place, lane], laid[slots[group] + place, :, lane] = np.arange(len(order)), values
        return cls(
            people, offsets(np.bincount(keys // kinds)), keys % kinds, slots, int(np.diff(slots).max()), cases, laid
        )
