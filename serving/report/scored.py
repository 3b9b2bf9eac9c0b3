"""A registered model beside the warehouse, which is what a chapter of the report is drawn from."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nigra.etl.load import enrolled, load_cohort, mappings
from nigra.etl.outcomes import CONCEPTS, clinical_outcomes
from nigra.etl.select import of_cohorts, visit_table
from nigra.etl.snapshot import Snapshot
from nigra.models.base import Model
from nigra.schemas.selection import Selection
from nigra.serving.bundle import Bundle


@dataclass(frozen=True)
class Scored:
    snapshot: Snapshot
    bundle: Bundle
    previous: Bundle | None = None  # the champion before it

    @property
    def model(self) -> Model:
        return self.bundle.model

    @cached_property
    def selected(self) -> pl.DataFrame:
        return self.select(self.bundle.card.selection)

    @cached_property
    def visits(self) -> pl.DataFrame:
        """The visits of the training source that the model scores, with its inputs, its scores and `held_out`."""
        return self.score(self.selected)

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """The seven clinical outcomes of each visit of the training source."""
        everyone = self.snapshot.query("SELECT participant_id FROM participants").to_series()
        return clinical_outcomes(load_cohort(self.snapshot, self.bundle.card.source or "", everyone, CONCEPTS))

    @property
    def other_sources(self) -> list[str]:
        return [name for name in mappings(self.snapshot) if name != self.bundle.card.source]

    def select(self, selection: Selection, source: str | None = None) -> pl.DataFrame:
        """The visit table of the enrolled people of `source`, or of the training source, with `held_out`."""
        card = self.bundle.card
        source = source or card.source or ""
        people = of_cohorts(enrolled(self.snapshot, source), card.scored_cohorts or selection.cohorts).drop("cohort")
        cohort = load_cohort(self.snapshot, source, people["participant_id"], selection.concepts)
        return visit_table(cohort, selection).join(people, "participant_id", maintain_order="left")

    def score(self, visits: pl.DataFrame) -> pl.DataFrame:
        """Those of `visits` that can be scored, with their scores."""
        scores = pl.DataFrame(self.bundle.predict(visits)).drop("participant_id", "years")
        return visits.hstack(scores).filter(pl.col("reason").is_null())
