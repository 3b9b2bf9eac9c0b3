"""The HMM's population parameters, on the scale of standardised features and `Doses.unit`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nigra.models.frames import Floats, Ints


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

    def design(self, doses: Floats) -> Floats:
        """What multiplies each personal effect at each dose."""
        return np.where(self.dose_powers == 1, doses[:, None], 1.0)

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
