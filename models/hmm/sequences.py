"""People's visits as the arrays that the HMM's algorithms read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.evidence import Evidence

BLOCK_CELLS = 500_000  # patterns times size squared, above which people are taken a block at a time


def to_steps(years: Floats, step_years: float) -> Ints:
    """The nearest step. Halves go up whatever the floating-point error, so shifting all times changes nothing."""
    return np.floor(years / step_years + 0.5 + 1e-6).astype(np.int64)


def offsets(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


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
    def gaps(self) -> tuple[Ints, Ints]:
        """The distinct numbers of steps between visits, and which of them leads to each visit."""
        return np.unique(np.diff(self.steps, prepend=0).clip(0), return_inverse=True)

    @cached_property
    def parts(self) -> list[Self]:
        """The same people in blocks, so that memory stays small even if every visit lacks different cells."""
        if self.evidence.views.size <= BLOCK_CELLS:
            return [self]
        return [self.take(people) for people in blocks(self.starts, BLOCK_CELLS // self.evidence.views[0].size + 1)]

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
        return np.add.reduceat(values, self.cases[:-1], axis=0)
