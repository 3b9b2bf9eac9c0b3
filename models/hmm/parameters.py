"""The HMM's population parameters, on the scale of standardised features and `Doses.unit`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.linalg import inverses


class Pooling(NamedTuple):
    """What the states' covariances have in common."""

    precision: Floats  # the mean of their inverses
    common: Floats  # its inverse
    unlikeness: float  # the sum of their log determinants, each less that of the common one


@dataclass(frozen=True)
class Parameters:
    """In state k at dose d, person i emits `N(means[k] + r_i + (drug_effects[k] + m_i) d, covariances[k])`."""

    initial: Floats  # (states,)
    transition: Floats  # (states, states), for one step
    means: Floats  # (states, size)
    drug_effects: Floats  # (states, size)
    covariances: Floats  # (states, size, size)
    personal_variances: Floats  # (effects, size): of m_i, then of r_i, for those that the model has
    dose_powers: Ints  # (effects,): the power of the dose that multiplies each, so 1 for m_i and 0 for r_i

    @property
    def num_states(self) -> int:
        return len(self.initial)

    @cached_property
    def pooling(self) -> Pooling:
        precisions, log_determinants = inverses(self.covariances)
        common, log_determinant = inverses(precision := precisions.mean(axis=0))
        return Pooling(precision, common, float((log_determinants + log_determinant).sum()))

    def design(self, doses: Floats) -> Floats:
        """What multiplies each personal effect at each dose."""
        return np.where(self.dose_powers == 1, doses[:, None], 1.0)

    def beyond(self, earlier: Self, share: float) -> Self:
        """These parameters, moved on by a `share` of the way that they came from `earlier`."""

        def linear(now: Floats, then: Floats) -> Floats:
            return now + share * (now - then)

        def positive(now: Floats, then: Floats) -> Floats:
            return now * (now / (then + 1e-300)) ** share

        initial, transition = positive(self.initial, earlier.initial), positive(self.transition, earlier.transition)
        return type(self)(
            initial / initial.sum(),
            transition / transition.sum(axis=1, keepdims=True),
            linear(self.means, earlier.means),
            linear(self.drug_effects, earlier.drug_effects),
            linear(self.covariances, earlier.covariances),
            positive(self.personal_variances, earlier.personal_variances),
            self.dose_powers,
        )

    def select(self, states: Ints) -> Self:
        """The model with these states in this order; one may be repeated or left out."""
        initial, transition = self.initial[states], self.transition[np.ix_(states, states)]
        return replace(
            self,
            initial=initial / initial.sum(),
            transition=transition / transition.sum(axis=1, keepdims=True),
            means=self.means[states],
            drug_effects=self.drug_effects[states],
            covariances=self.covariances[states],
        )
