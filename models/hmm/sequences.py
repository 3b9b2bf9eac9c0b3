"""People's visits as the arrays that the HMM's algorithms read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.batches import Batches, Room, across_lanes, from_lanes, offsets
from nigra.models.hmm.evidence import Evidence

MOST_STEPS = 2**40  # after which everyone is in the last state
BLOCK_VISITS = 16_000
BLOCK_CELLS = 500_000  # patterns times size squared, above which the blocks are smaller


def to_steps(years: Floats, step_years: float) -> Ints:
    """The nearest step. Halves go up whatever the floating-point error, so shifting all times changes nothing."""
    return np.floor(years / step_years + 0.5 + 1e-6).clip(max=MOST_STEPS).astype(np.int64)


def members(starts: Ints, groups: Ints) -> Ints:
    """The ranges `starts[group]:starts[group + 1]` of `groups`, end to end."""
    counts = starts[groups + 1] - starts[groups]
    result: Ints = np.repeat(starts[groups] - offsets(counts)[:-1], counts) + np.arange(counts.sum())
    return result


def blocks(starts: Ints, size: int) -> list[Ints]:
    """Consecutive people in blocks of about `size` visits."""
    return np.split(np.arange(len(starts) - 1), np.flatnonzero(np.diff(starts[:-1] // size)) + 1)


@dataclass(frozen=True)
class Sequences:
    """Visits in order of person and time. A visit has one *case* for each dose that it might have had."""

    evidence: Evidence
    starts: Ints  # person -> first visit
    steps: Ints  # visit -> steps since the person's first
    cases: Ints  # visit -> first case
    doses: Floats  # case -> dose

    @property
    def num_people(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def person(self) -> Ints:
        """Each visit's person."""
        return np.repeat(np.arange(self.num_people), np.diff(self.starts))

    @cached_property
    def visit(self) -> Ints:
        """Each case's visit."""
        return np.repeat(np.arange(len(self.steps)), np.diff(self.cases))

    @cached_property
    def person_of_case(self) -> Ints:
        return self.person[self.visit]

    @cached_property
    def rows(self) -> Floats:
        """Each case's point, 1 and dose, across lanes."""
        return across_lanes(np.column_stack([self.evidence.points[self.visit], np.ones_like(self.doses), self.doses]))

    @cached_property
    def batches(self) -> Batches:
        values = from_lanes(self.rows, self.evidence.points.shape[1] + 2)
        return Batches.of(self.person_of_case, self.evidence.pattern[self.visit], values)

    @cached_property
    def cases_by_pattern(self) -> tuple[Ints, Ints]:
        """The cases in order of pattern, and where each pattern starts."""
        pattern = self.evidence.pattern[self.visit]
        return pattern.argsort(kind="stable"), offsets(np.bincount(pattern, minlength=len(self.evidence.views)))

    @cached_property
    def room(self) -> Room:
        return Room()

    @cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """The distinct numbers of steps between visits, and which of them leads to each visit."""
        return np.unique(np.diff(self.steps, prepend=0).clip(0), return_inverse=True)

    @property
    def parts(self) -> list[Self]:
        """The same people in blocks, so that memory stays small even if every visit lacks different cells."""
        return self._blocks or [self]  # caching itself would keep it alive

    @cached_property
    def _blocks(self) -> list[Self]:
        visits = BLOCK_VISITS
        if self.evidence.views.size > BLOCK_CELLS:
            visits = min(visits, BLOCK_CELLS // self.evidence.views[0].size + 1)
        return [] if len(self.steps) <= visits else [self.take(people) for people in blocks(self.starts, visits)]

    def take(self, people: Ints) -> Self:
        visits = members(self.starts, people)
        starts, cases = offsets(np.diff(self.starts)[people]), offsets(np.diff(self.cases)[visits])
        doses = self.doses[members(self.cases, visits)]
        return type(self)(self.evidence.take(visits), starts, self.steps[visits], cases, doses)

    def by_case(self, probabilities: Floats) -> Floats:
        """Each visit's state probabilities, shared evenly among its cases."""
        shared: Floats = (probabilities / np.diff(self.cases)[:, None])[self.visit]
        return shared

    def by_visit(self, values: Floats) -> Floats:
        """The sum over each visit's cases."""
        return values if len(self.doses) == len(self.steps) else np.add.reduceat(values, self.cases[:-1], axis=0)
