"""People with their visits, observations and medications: what the harmoniser makes and the warehouse keeps."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from nigra.schemas.mapping import Mapping
from nigra.schemas.vocabulary import MED_STATES

STATE = pl.Enum(MED_STATES)
_OBSERVED = pl.Schema(
    {"visit_id": pl.String(), "concept": pl.String(), "med_state": pl.String(), "value": pl.Float64()}
)


@dataclass(frozen=True)
class Cohort:
    """Some or all of the people of one source.

    A large cohort's observations would not fit in memory as one long table, so each concept's are a query
    of `visit`, which is the row of `visits`, `visit_id`, `med_state` and `value`.
    """

    mapping: Mapping
    participants: pl.DataFrame
    visits: pl.DataFrame
    medications: pl.DataFrame
    by_concept: dict[str, pl.LazyFrame]

    def observed(self, concepts: Iterable[str] | None = None) -> pl.DataFrame:
        """The `visit_id`, `concept`, `med_state` and `value` of every observation of `concepts`, or of all."""
        names = self.by_concept.keys() if concepts is None else self.by_concept.keys() & set(concepts)
        parts = (self.by_concept[name].with_columns(concept=pl.lit(name)) for name in sorted(names))
        return pl.concat(
            [pl.LazyFrame(schema=_OBSERVED), *(part.select(*_OBSERVED).cast(_OBSERVED) for part in parts)]
        ).collect()


@dataclass(frozen=True)
class Harmonised(Cohort):
    """A cohort fresh from its files, with the account of every row.

    Its observations also have their `file` and `line`.
    """

    findings: pl.DataFrame
    files: pl.DataFrame
    synthetic: bool
    scheme: str
    mismatched: list[str]  # people whose sex or age contradicts the history that was joined to them
