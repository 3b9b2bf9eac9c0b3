"""The simple rules that a model must beat to be worth its trouble. Each forecasts a normal distribution."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.optimize import nnls

from nigra.errors import UnsupportedDataError
from nigra.models.evaluation.questions import Questions, long, some_people
from nigra.models.frames import Floats, Ints
from nigra.models.mixed import Mixed, fit_mixed

LAST_VALUE, MIXED_MODEL = "last value", "mixed model"
_PEOPLE_FOR_SPREAD = 500


@dataclass(frozen=True)
class Rules:
    """Both rules for one outcome, as learned from training people alone."""

    mean: float
    sd: float
    drift: Floats  # the last value's squared error, as a polynomial in the years since
    mixed: Mixed | None  # none if the outcome cannot support one

    @classmethod
    def learn(cls, values: pl.DataFrame, shown: pl.DataFrame, later: pl.DataFrame) -> Self:
        """From all the training `values`, and from some of the training people as questions."""
        observed, drift, mixed = values["observed"].to_numpy(), np.array([2.0, 0, 0]) * _sd(values) ** 2, None
        last, gap = _last_values(shown, later)
        if (known := ~np.isnan(last)).any():
            squares = (later["observed"].to_numpy() - last)[known] ** 2
            drift, _ = nnls(np.vander(gap[known], 3, increasing=True), squares)
        with suppress(UnsupportedDataError):
            mixed = fit_mixed(_numbered(values["participant_id"]), values["years"].to_numpy(), observed)
        return cls(float(observed.mean()), _sd(values), drift, mixed)

    def forecast(self, shown: pl.DataFrame, later: pl.DataFrame) -> dict[str, tuple[Floats, Floats]]:
        """Each rule's means and SDs. With nothing to go on, a rule gives the training people's."""
        last, gap = _last_values(shown, later)
        spread = np.sqrt(np.polynomial.polynomial.polyval(gap, self.drift))
        carried = np.where(np.isnan(last), self.mean, last), np.where(np.isnan(last), self.sd, spread)
        fitted = np.full(later.height, self.mean), np.full(later.height, self.sd)
        if self.mixed:
            person = _numbered(pl.concat([shown["participant_id"], later["participant_id"]]))
            history = person[: shown.height], shown["years"].to_numpy(), shown["observed"].to_numpy(), None
            fitted = self.mixed.forecast(*history, person[shown.height :], later["years"].to_numpy(), None)
        return {LAST_VALUE: carried, MIXED_MODEL: fitted}


def learn_rules(training: pl.DataFrame, outcomes: Sequence[str], shown: Sequence[int]) -> dict[str, Rules]:
    """The rules of each outcome that varies."""
    questions = Questions.of(some_people(training, _PEOPLE_FOR_SPREAD), shown)
    rules = {}
    for name in outcomes:
        values, *trial = (long(visits, [name]) for visits in (training, questions.shown, questions.later))
        if values["observed"].n_unique() > 1:
            rules[name] = Rules.learn(values, *trial)
    return rules


def _sd(values: pl.DataFrame) -> float:
    return float(values["observed"].to_numpy().std(ddof=1))


def _numbered(ids: pl.Series) -> Ints:
    return (ids.rank("dense").cast(pl.Int64) - 1).to_numpy()


def _last_values(shown: pl.DataFrame, later: pl.DataFrame) -> tuple[Floats, Floats]:
    """For each later value, the person's last one that was shown, and the years between them."""
    latest = shown.filter(pl.col("years") == pl.col("years").max().over("participant_id"))
    last = latest.group_by("participant_id").agg(last=pl.col("observed").mean(), then=pl.col("years").first())
    joined = later.join(last, "participant_id", how="left", maintain_order="left")
    return joined["last"].to_numpy(), (joined["years"] - joined["then"]).to_numpy()
