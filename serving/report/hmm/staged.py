"""Visits with their states in hindsight and their clinical measures, and what every exhibit needs to show them."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nigra.models import ProgressiveHMM
from nigra.models.hmm.domains import DOMAINS, domain_scores
from nigra.serving.report.drawing import state_colours
from nigra.serving.report.scored import Scored

FEWEST_PEOPLE = 5  # for a mean or a share to be drawn
_MOST_OWN = 12  # features shown beside the domains


@dataclass(frozen=True)
class Staged:
    scored: Scored

    @cached_property
    def model(self) -> ProgressiveHMM:
        assert isinstance(self.scored.model, ProgressiveHMM)
        return self.scored.model

    @cached_property
    def visits(self) -> pl.DataFrame:
        return self.stage(self.scored.selected)

    @cached_property
    def measures(self) -> list[str]:
        """The clinical domains, or the features themselves where these make up few domains."""
        domains = [name for name in DOMAINS if name in self.visits.columns and self.visits[name].count()]
        covered = {name for domain in domains for name in DOMAINS[domain].meta.root_names()}
        own = [name for name in self.model.features_ if name not in covered][: max(_MOST_OWN - len(domains), 0)]
        return domains + [name for name in own if self.visits[name].count()]

    @property
    def states(self) -> range:
        return range(1, self.model.num_states_ + 1)

    @cached_property
    def colours(self) -> dict[int, str]:
        return dict(zip(self.states, state_colours(len(self.states)), strict=True))

    def stage(self, visits: pl.DataFrame) -> pl.DataFrame:
        """Those of `visits` that have a state, with it, its probabilities and their domains."""
        states = pl.DataFrame(self.model.predict(visits, hindsight=True)).select(r"^state(_\d+_probability)?$")
        return with_domains(visits.with_columns(states)).drop_nulls("state")


def with_domains(visits: pl.DataFrame) -> pl.DataFrame:
    return visits.with_columns(domain_scores(visits))
