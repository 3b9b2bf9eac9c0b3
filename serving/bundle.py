"""A fitted model with the card that says what it was trained on and what it reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import polars as pl

from nigra.models.base import Model
from nigra.models.frames import Frame, columns_of, like
from nigra.schemas.concept import Strict
from nigra.schemas.selection import Selection
from nigra.serving.families import Family

CARD = "card.json"
CONTEXT = ("baseline_age", "female", "age", "ledd", "ledd_known", "treatment_start_years")


class Card(Strict):
    """Where a model comes from. It describes no single person."""

    format: Literal[1] = 1
    family: Family
    selection: Selection
    scored_cohorts: tuple[str, ...]
    units: dict[str, str | None] = {}  # noqa: RUF012
    source: str | None = None  # none for a published model
    snapshot: str | None = None
    ledd_scheme: str | None = None
    synthetic: bool = False
    file_hashes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bundle:
    card: Card
    model: Model

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        (folder / CARD).write_text(self.card.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Card.model_validate_json((folder / CARD).read_bytes()), Model.load(folder))

    @property
    def inputs(self) -> list[str]:
        """The numeric columns that `predict` reads, beside `years`. Any of them may be absent."""
        return [*CONTEXT, *self.card.selection.concepts]

    def predict(self, visits: Frame) -> Frame:
        """The model's scores for harmonised `visits`, under the card's rules on who is scored."""
        table = columns_of(visits, ["participant_id", "years"], ["cohort", "exam_left_out", *self.inputs])
        scores = pl.DataFrame(self.model.predict(table))
        cohort, left_out = table["cohort"].cast(pl.String), table["exam_left_out"].cast(pl.String)
        trained, scored = self.card.selection.cohorts, self.card.scored_cohorts

        def is_outside(cohorts: tuple[str, ...]) -> pl.Series:
            return (~cohort.is_in(list(cohorts)) & bool(cohorts)).fill_null(False)

        flags = [
            pl.when(is_outside(trained)).then(pl.lit("not of a diagnostic group that the model was trained on")),
            pl.when(cohort.is_null() & bool(trained)).then(pl.lit("diagnosis not recorded")),
            pl.lit("this visit's exam is not used (") + left_out + ")",
        ]
        refusal = pl.lit(f"the model scores only these groups: {', '.join(scored)}")
        scores = scores.with_columns(
            flags=pl.concat_str("flags", *flags, separator="; ", ignore_nulls=True).replace("", None)
        )
        scores = scores.with_columns(
            pl.when(~is_outside(scored)).then(pl.exclude("participant_id", "years", "reason")).name.keep(),
            reason=pl.when(is_outside(scored)).then(refusal).otherwise("reason"),
        )
        return like(scores, visits, same_rows=True)
