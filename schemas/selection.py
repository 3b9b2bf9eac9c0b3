"""Who and what a model sees. It is saved with the model, and applies again when the model scores."""

from typing import Self

from pydantic import model_validator

from nigra.schemas.concept import Strict
from nigra.schemas.vocabulary import CohortName, MedState


class Selection(Strict):
    concepts: tuple[str, ...]
    states: tuple[MedState, ...]  # of a visit's exams, the first in this order is taken
    cohorts: tuple[CohortName, ...] = ()  # none means everyone
    after_dbs: bool = False  # whether exams and doses under deep brain stimulation count

    @model_validator(mode="after")
    def _keeps_states_apart(self) -> Self:
        if {"on", "off"} <= set(self.states):
            raise ValueError("ON and OFF scores are never mixed, so states takes one of them")
        return self
