"""Forecasts of test people's later visits from their earlier ones, each beside what then happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone

from nigra.errors import ConvergenceError, InputError
from nigra.models.evaluation.baselines import Rules, learn_rules
from nigra.models.evaluation.crps import LEVELS, QUANTILES, SCORES, crps
from nigra.models.evaluation.questions import SHOWN, Questions, long, shuffled
from nigra.models.frames import Floats, Frame, like
from nigra.models.jobs import run_jobs
from nigra.models.panel import KEYS, Panel

MODEL = "model"
_PEOPLE_AT_ONCE = 50


def backtest(model: Any, training: Frame, test: Frame, shown: Sequence[int] = SHOWN) -> Frame:
    """Show `model`, fitted on `training`, each test person's first few visits, and ask for all the later ones.

    `shown` lists the numbers of visits to show. There is a row for each later value and each `method`, with the
    `origin` (the time of the last visit shown), what was `observed`, the forecast, its `crps`, and the outcome's
    training `sd`. The simple rules answer just what the model does.
    """
    trained, tested = _checked(training), _checked(test)
    if tested["participant_id"].cast(pl.String).is_in(trained["participant_id"].cast(pl.String).implode()).any():
        raise InputError("Some test people are in the training visits too; split by person, not by visit.")
    return like(Judge.of(model, trained, shown).forecasts(model, tested), test)


def cross_validate(model: Any, visits: Frame, folds: int = 5, shown: Sequence[int] = SHOWN) -> Frame:
    """`backtest` of everybody, each by a clone of `model` that was fitted without their fold."""
    table = _checked(visits)
    people = shuffled(table["participant_id"])
    if not 2 <= folds <= len(people):
        raise InputError("folds must be at least 2, and at most the number of people.")
    masks = (pl.col("participant_id").is_in(people.gather_every(folds, fold).implode()) for fold in range(folds))
    jobs = [(clone(model), table.filter(~mask), table.filter(mask), shown) for mask in masks]
    return like(pl.concat(run_jobs(_fold, jobs)), visits)


def _fold(model: Any, training: pl.DataFrame, test: pl.DataFrame, shown: Sequence[int]) -> pl.DataFrame:
    if not model.fit(training).converged_:
        raise ConvergenceError(f"The fit to one fold cannot be judged. {model.convergence_}")
    return Judge.of(model, training, shown).forecasts(model, test)


def _checked(visits: Frame) -> pl.DataFrame:
    table = Panel.of(visits, list(getattr(visits, "columns", ()))).table
    ids = pl.col("participant_id")
    return table.with_columns(ids if table["participant_id"].dtype.is_numeric() else ids.cast(pl.String)).cast(
        {"years": pl.Float64}
    )


@dataclass(frozen=True)
class Judge:
    """What is learned from the training people in order to judge forecasts: each outcome's SD and simple rules."""

    rules: dict[str, Rules]
    shown: Sequence[int]

    @classmethod
    def of(cls, model: Any, training: pl.DataFrame, shown: Sequence[int] = SHOWN) -> Self:
        if not shown or min(shown) < 1:
            raise InputError("shown must list how many visits to show, each at least 1.")
        outcomes = model.forecast(training.head(1), training.head(1).select(KEYS))["outcome"]
        return cls(learn_rules(training, list(outcomes), shown), shown)

    def forecasts(self, model: Any, test: pl.DataFrame) -> pl.DataFrame:
        """The rows of `backtest`."""
        questions = Questions.of(test, self.shown)
        asked = _answers(model, questions).join(long(questions.later, list(self.rules)), [*KEYS, "outcome"])
        asked = asked.sort("outcome", *KEYS, "observed")
        parts = [_scored(asked, MODEL, asked.select(*LEVELS).to_numpy())]
        for (name,), rows in asked.partition_by("outcome", as_dict=True).items():
            for method, (mean, sd) in self.rules[name].forecast(long(questions.shown, [name]), rows).items():
                parts.append(_scored(rows, method, mean[:, None] + np.outer(sd, SCORES)))
        sds = {name: rules.sd for name, rules in self.rules.items()}
        table = pl.concat(parts).rename({"participant_id": "case"})
        table = table.with_columns(sd=pl.col("outcome").replace_strict(sds, default=None, return_dtype=pl.Float64))
        return questions.cases.join(table, "case", maintain_order="right").drop("case")


def _answers(model: Any, questions: Questions) -> pl.DataFrame:
    batch = (pl.col("participant_id") // _PEOPLE_AT_ONCE).alias("_batch")
    shown, at = (
        rows.with_columns(batch).partition_by("_batch", as_dict=True, include_key=False)
        for rows in (questions.shown, questions.at)
    )
    none = {"participant_id": pl.Int64, "years": pl.Float64, "outcome": pl.String} | dict.fromkeys(LEVELS, pl.Float64)
    return pl.concat([pl.DataFrame(schema=none), *run_jobs(_ask, [(model, shown[key], at[key]) for key in at])])


def _ask(model: Any, shown: pl.DataFrame, at: pl.DataFrame) -> pl.DataFrame:
    answers: pl.DataFrame = model.forecast(shown, at, QUANTILES)
    return answers.select(*KEYS, "outcome", *LEVELS).drop_nulls("median")


def _scored(rows: pl.DataFrame, method: str, quantiles: Floats) -> pl.DataFrame:
    shown = {name: quantiles[:, list(LEVELS).index(name)] for name in ("median", "lower", "upper")}
    scores = pl.DataFrame(shown | {"crps": crps(quantiles, rows["observed"].to_numpy())})
    return rows.select(*KEYS, "outcome", pl.lit(method).alias("method"), "observed").hstack(scores)
