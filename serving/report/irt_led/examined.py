"""What IRT-LED's exhibits share."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nigra.etl.select import of_cohorts
from nigra.models.irt.exams import MDS_SCORES
from nigra.models.irt.model import IRTLED
from nigra.models.irt.progression import untreated_exams
from nigra.schemas.instruments import mds_updrs, updrs
from nigra.serving.report.drawing import DIMENSIONS
from nigra.serving.report.scored import Scored

_DESCRIPTIONS = {name: concept.description for name, concept in (updrs.CONCEPTS | mds_updrs.CONCEPTS).items()}
_DESCRIPTIONS |= {name: re.sub(r"a(?=:)|,.*", "", _DESCRIPTIONS[scores[0]]) for name, scores in MDS_SCORES.items()}


@dataclass(frozen=True)
class Examined:
    scored: Scored

    @property
    def model(self) -> IRTLED:
        assert isinstance(self.scored.model, IRTLED)
        return self.scored.model

    @cached_property
    def visits(self) -> pl.DataFrame:
        """Of the diagnostic groups that the model was trained on."""
        return of_cohorts(self.scored.visits, self.scored.bundle.card.selection.cohorts)

    @cached_property
    def exams(self) -> pl.DataFrame:
        return pl.DataFrame(untreated_exams(self.model, self.visits))

    @cached_property
    def colours(self) -> dict[str, str]:
        """Each item in use, with the colour of its dimension."""
        return {item: colour for name, (_, colour) in DIMENSIONS.items() for item in self.model.dimensions_[name].names}


def item_label(item: str) -> str:
    """Such as "20: rest tremor"."""
    return _DESCRIPTIONS.get(item, item).removeprefix("MDS-").removeprefix("UPDRS ")


def item_number(item: str) -> str:
    return item_label(item).partition(":")[0]
