"""A fitted model with the card that says what it was trained on and what it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl

from nigra.models.base import Model
from nigra.models.frames import Frame, like
from nigra.models.panel import KEYS
from nigra.schemas.concept import OwnConcept, Strict
from nigra.schemas.instruments import CONCEPTS
from nigra.schemas.selection import Selection
from nigra.serving.families import Family
from nigra.serving.typical import Counts, Typical
from nigra.serving.vetting import CONTEXT, MOST_YEARS, Scales, Vetted

CARD = "card.json"
LEFT_OUT = "a visit with a value that cannot be right was left out"


class Card(Strict):
    """Where a model comes from. It describes no single person."""

    format: Literal[1] = 1
    family: Family
    selection: Selection
    scored_cohorts: tuple[str, ...]
    units: dict[str, str | None] = {}  # noqa: RUF012
    own_concepts: dict[str, OwnConcept] = {}  # noqa: RUF012  # as the source's mapping declares them
    source: str | None = None  # none for a published model
    snapshot: str | None = None
    ledd_scheme: str | None = None
    synthetic: bool = False
    file_hashes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    typical: Typical | None = None


@dataclass(frozen=True)
class Bundle:
    """The model's verbs for harmonised visits, under the card's rules on who and what is scored."""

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
        return self.scales.names[1:]

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self._concepts)

    @cached_property
    def examined(self) -> list[str]:
        """The inputs that are examined in a medication state."""
        return [name for name, concept in self._concepts.items() if concept.in_state]

    def column(self, name: str) -> str:
        """What a column of this model is called beside those of others."""
        return f"{self.card.family.replace('-', '_')}_{name}"

    def predict(self, visits: Frame) -> Frame:
        """A row of scores for each row of `visits`. One that cannot be scored has a `reason`."""
        return like(self._predict(self._read(visits)), visits, same_rows=True)

    def predict_and_count(self, visits: pl.DataFrame, counted: pl.Series) -> tuple[pl.DataFrame, Counts]:
        """`predict`, and what the card's `typical` needs to know of the `counted` rows that get a score."""
        scores = self._predict(read := self._read(visits))
        rows = np.flatnonzero(counted & scores["reason"].is_null())
        return scores, self.card.typical.count(read, rows) if self.card.typical else Counts()

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """The model's forecast for each row of `at` and each outcome, from the person's visits up to then."""
        read, times = self._read(visits), Vetted.of(at, self.scales)
        if read.texts["participant_id"].dtype != times.texts["participant_id"].dtype:
            read, times = (
                replace(each, texts=each.texts.cast({"participant_id": pl.String})) for each in (read, times)
            )
        history = read.table()
        # An absent column of `at` is not a blank one: to the HMM, a blank dose is an unknown one.
        asked = times.table().select(*KEYS, *(name for name in ("cohort", *self.inputs) if name in at.columns))
        asked = asked.select(pl.when(times.faults.is_null()).then(pl.all()).name.keep())
        # So that a faulty row gets its rows too.
        asked = asked.with_columns(pl.col(key).fill_null(pl.lit(0).cast(asked[key].dtype)) for key in KEYS)
        found = pl.DataFrame(self.model.forecast(history.filter(read.faults.is_null()), asked, quantiles=quantiles))
        latest = history.filter(read.faults.is_null()).select(*KEYS, "cohort").sort("years", "cohort")
        cohort = (
            times.table()
            .select(*KEYS, given="cohort")
            .with_row_index()
            .sort("years")
            .join_asof(latest, on="years", by="participant_id", check_sortedness=False)
            .sort("index")
            .select(pl.coalesce("cohort", "given"))
            .to_series()
        )
        rows = np.arange(len(at)).repeat(found.height // max(len(at), 1))
        notes = times.table().select(*KEYS, cohort=cohort, exam_left_out=pl.lit(None, pl.String), fault=times.faults)
        return like(self._under_rules(found, notes[rows], read), visits)

    @cached_property
    def _concepts(self) -> dict[str, OwnConcept]:
        known = {**CONCEPTS, **self.card.own_concepts}
        return {name: known.get(name, OwnConcept()) for name in self.card.selection.concepts if name not in CONTEXT}

    def _read(self, visits: Frame) -> Vetted:
        """`visits` without the exams and doses that the card's selection leaves out."""
        read, selection = Vetted.of(visits, self.scales), self.card.selection
        if not selection.after_dbs and (has_dbs := read.column("years") >= read.column("dbs_years")).any():
            read = read.without(self.examined, has_dbs, pl.lit("after DBS"))
            read.column("ledd")[has_dbs], read.column("ledd_known")[has_dbs] = np.nan, 0
        is_other = _is_outside(read.texts["med_state"], selection.states).to_numpy()
        return read.without(self.examined, is_other, "state " + pl.col("med_state"))

    def _predict(self, read: Vetted) -> pl.DataFrame:
        table = read.table()
        if read.faults.count():
            is_sound = read.faults.is_null()
            scores = pl.DataFrame(self.model.predict(table.filter(is_sound)))
            scores = scores.select(pl.all().gather(pl.when(is_sound).then(is_sound.cum_sum().cast(pl.Int64) - 1)))
        else:
            scores = pl.DataFrame(self.model.predict(table))
        notes = pl.DataFrame(
            [*(table[name] for name in (*KEYS, "cohort", "exam_left_out")), read.faults.alias("fault")]
        )
        return self._under_rules(scores, notes, read)

    def _under_rules(self, scores: pl.DataFrame, notes: pl.DataFrame, history: Vetted) -> pl.DataFrame:
        """`scores` with the flags and refusals that follow from each row's `notes`."""
        cohort, trained, scored = notes["cohort"], self.card.selection.cohorts, self.card.scored_cohorts
        flags = {
            "not of a diagnostic group that the model was trained on": _is_outside(cohort, trained),
            "diagnosis not recorded": cohort.is_null() & bool(trained),
        }
        if history.faults.count():
            flags[LEFT_OUT] = _follows_a_fault(notes, history)
        texts: list[pl.Expr] = [pl.when(mask).then(pl.lit(text)) for text, mask in flags.items() if mask.any()]
        if notes["exam_left_out"].count():
            texts.append(pl.lit("this visit's exam is not used (") + notes["exam_left_out"] + ")")
        scores = with_flags(scores, *texts)
        if notes["fault"].count():
            years = pl.when(pl.col("years").is_finite()).then("years")
            scores = scores.with_columns(notes.select("participant_id", years))
        if (is_outside := _is_outside(cohort, scored)).any():
            refusal = pl.lit(f"the model scores only these groups: {', '.join(scored)}")
            scores = with_refusals(scores, pl.when(is_outside).then(refusal))
        return with_refusals(scores, pl.lit(notes["fault"])) if notes["fault"].count() else scores


def with_flags(scores: pl.DataFrame, *flags: pl.Expr) -> pl.DataFrame:
    if not flags:
        return scores
    return scores.with_columns(pl.concat_str("flags", *flags, separator="; ", ignore_nulls=True).replace("", None))


def with_refusals(scores: pl.DataFrame, reason: pl.Expr) -> pl.DataFrame:
    """`scores` with only the keys and the reason in the rows that have one in `reason`."""
    kept = pl.when(reason.is_null()).then(pl.exclude(*KEYS, "outcome", "reason")).name.keep()
    return scores.with_columns(kept, reason=pl.coalesce(reason, "reason"))


def _is_outside(words: pl.Series, allowed: tuple[str, ...]) -> pl.Series:
    """Which `words` are known, and not among those `allowed`. None allowed means any."""
    return pl.Series(np.logical_and.reduce([words.is_not_null(), *map(words.ne_missing, allowed)]) & bool(allowed))


def _follows_a_fault(rows: pl.DataFrame, history: Vetted) -> pl.Series:
    """Which of `rows` would have rested on a visit that is left out. One with no usable time may be the first."""
    years = history.values[0]
    is_timed = np.abs(years) <= MOST_YEARS
    faulty = history.texts.select("participant_id", first=np.where(is_timed, years, -np.inf))
    first = faulty.filter(history.faults.is_not_null()).group_by("participant_id").min()
    rows = rows.join(first, "participant_id", how="left", maintain_order="left")
    return (rows["years"] >= rows["first"]).fill_null(False)
