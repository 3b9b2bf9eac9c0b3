"""What the sections of a person's report are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.etl.load import load_cohort
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.etl.tables import Cohort
from nigra.models.frames import Floats
from nigra.models.results import NO_MEASURES
from nigra.schemas.concept import Concept
from nigra.schemas.instruments import updrs
from nigra.serving.bundle import Bundle, Card
from nigra.serving.families import TITLES
from nigra.serving.registry import Registry, Version
from nigra.serving.report.parts import Plot, Table
from nigra.serving.scoring.stored import misfit, sources_of

AHEAD = (1, 2, 5)  # years after the last visit
CAUTION = "Caution:"
SINCE = "Years since baseline"
_MATCHES = """
    SELECT DISTINCT participant_id, source, held_out, enrolled FROM participants JOIN holdout USING (participant_id)
    WHERE $id IN (participant_id, source_id)
        OR participant_id IN (SELECT participant_id FROM copies.participants WHERE source_id = $id)
    ORDER BY source"""


class Section(NamedTuple):
    headline: str | None  # for the summary
    lead: str
    notes: list[str]
    exhibits: list[Plot | Table]


@dataclass(frozen=True)
class Reading:
    """A model's view of the person."""

    version: Version
    bundle: Bundle
    visits: pl.DataFrame  # as the model reads them
    scores: pl.DataFrame  # as of each visit that has one, the last among them
    notes: list[str]

    @property
    def latest(self) -> dict[str, Any]:
        return self.scores.row(-1, named=True)

    def at(self, years: Sequence[float] | Floats) -> pl.DataFrame:
        """The question of these times after the last visit."""
        last = self.visits.row(-1, named=True)
        times = pl.Series("years", years, pl.Float64) + last["years"]
        return pl.select(pl.lit(last["participant_id"]).alias("participant_id"), times)


@dataclass(frozen=True)
class Person:
    registry: Registry
    snapshot: Snapshot
    cohort: Cohort  # of this person alone
    could_train: bool  # whether a model of their source may have learned from them

    @classmethod
    def find(cls, registry: Registry, snapshot: Snapshot, given_id: str) -> Self:
        wanted = given_id.encode(errors="replace").decode().strip()
        matches = snapshot.query(_MATCHES, {"id": wanted})
        if wanted in matches["participant_id"]:
            matches = matches.filter(participant_id=wanted)
        if matches.is_empty():
            raise InputError("Nobody in the warehouse has that id; give it exactly as in the source's files.")
        if matches.height > 1:
            forms = " or ".join(f"{source}:ID" for source in matches["source"])
            raise InputError(f"More than one source has a person with that id; write it as {forms}.")
        _, source, held_out, enrolled = matches.row(0)
        cohort = load_cohort(snapshot, source, matches["participant_id"])
        return cls(registry, snapshot, cohort, not held_out and enrolled is not False)

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.cohort.participants.row(0, named=True)

    @property
    def id(self) -> str:
        return str(self.facts["participant_id"])

    @cached_property
    def visits(self) -> pl.DataFrame:
        return self.cohort.visits.sort("years", "visit_id")

    @property
    def last_years(self) -> float:
        return float(self.visits["years"][-1])

    @property
    def has_died(self) -> bool:
        return bool(self.facts["died"]) or self.facts["death_years"] is not None

    @property
    def scheme(self) -> str:
        return sources_of(self.snapshot).schemes[self.facts["source"]]

    def label(self, name: str) -> str:
        """What a reader calls the concept."""
        concept = self.cohort.mapping.dictionary.get(name, Concept())
        words = (
            concept.description if concept.description[:1].isalpha() else f"{name}: {concept.description}".strip(": ")
        )
        return f"{words}, {concept.unit}" if concept.unit else words

    def read_by(self, *names: str) -> Reading:
        """By the first champion of these `names` that can score the last visit."""
        refused: dict[str, list[str]] = {}
        for version in (self._champions[name] for name in names if name in self._champions):
            try:
                return self._read(version)
            except UnsupportedDataError as reason:
                refused.setdefault(str(reason), []).append(str(version))
        refusals = [f"{' and '.join(versions)} cannot score this person: {why}." for why, versions in refused.items()]
        if names[0] not in self._champions:
            refusals.append(f"No {names[0]} model is champion yet; nigra train {names[0]} fits one.")
        raise UnsupportedDataError(" ".join(refusals))

    @cached_property
    def _champions(self) -> dict[str, Version]:
        return self.registry.champions()

    def _read(self, version: Version) -> Reading:
        bundle = self.registry.load(version)
        card = bundle.card
        if reason := misfit(card, self.cohort.mapping, self.scheme):
            raise UnsupportedDataError(reason)
        visits = visit_table(self.cohort, card.selection)
        scores = pl.DataFrame(bundle.predict(visits))
        if reason := scores["reason"][-1]:
            raise UnsupportedDataError(self._lacking(card, visits) if reason == NO_MEASURES else reason)
        origin = f"trained on {card.source}" if card.source else "with the paper's own estimates"
        is_known = self.could_train and card.source == self.facts["source"]
        notes = [f"By {TITLES[card.family]} ({version}), {origin}{', perhaps on this person too' * is_known}."]
        return Reading(version, bundle, visits, scores.filter(pl.col("reason").is_null()), notes)

    def _lacking(self, card: Card, visits: pl.DataFrame) -> str:
        concepts, source = card.selection.concepts, self.facts["source"]
        if self.cohort.by_concept.keys() & set(concepts) and visits["exam_left_out"].count():
            return f"every exam is left out ({', '.join(visits['exam_left_out'].drop_nulls().unique().sort())})"
        scale = "the original UPDRS's items" if set(concepts) <= set(updrs.ITEMS) else "the model's measures"
        remedy = f" (training with --source {source} would use what that source records)" * (card.source != source)
        return f"none of {scale} is recorded{remedy}"


def cautions(*flags: pl.Series) -> list[str]:
    """Each distinct flag of these scores as a sentence."""
    texts = (text for column in flags for joined in column.drop_nulls() for text in joined.split("; "))
    return [f"{CAUTION} {text}." for text in dict.fromkeys(texts)]


def in_years(years: int) -> str:
    return f"in {years} year{'s' * (years > 1)}"
