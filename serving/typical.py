"""What a model's training visits were like, and how a batch differs from them.

Visits are compared within their diagnostic group and period of follow-up, one visit a person, so each count is
binomial. A batch differs when the exact confidence limits of its share and of the training share lie well apart.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import betaincinv

from nigra.models.frames import Floats, Ints
from nigra.schemas.concept import OwnConcept, Strict
from nigra.schemas.selection import Selection
from nigra.serving.vetting import Scales, Vetted

type Group = tuple[str | None, int]  # the diagnostic group and the period

_CONTEXT = ("baseline_age", "age", "ledd")  # not every model reads these, so they may go missing
_PERIODS = (0.0, 3.0)  # years: up to baseline, early and late
_FEWEST_PEOPLE = 25  # behind any figure
_DOUBT = 1e-4  # of each confidence limit
_MARGIN = 0.1  # between the two shares' limits
_GONE = 0.25  # of the training share, below which a measure has gone missing
_NAMES_SHOWN = 6
_VERDICTS = ("higher than in training", "lower than in training", "missing far more often than in training")


class Limits(Strict):
    """For one group of training visits, each measure's confidence limits."""

    cohort: str | None  # none for everyone
    period: int
    recorded: list[float]  # the least share that has the measure
    beyond: list[float]  # the greatest shares above the upper two cuts and below the lower two, four a measure


class Typical(Strict):
    """Population-level figures of the training visits."""

    cuts: dict[str, tuple[float, float, float]]  # the means of each measure's lowest, middle and highest fifth
    groups: list[Limits]
    has_cohorts: bool  # whether diagnoses were recorded

    def count(self, visits: Vetted, rows: Ints) -> Counts:
        """The counts of some `rows` of a batch. Those of different people add up."""
        return _count(visits, _one_each(visits, rows), self.cuts)

    def differences(self, counts: Counts) -> list[str]:
        """How the batch that was counted is unlike the training visits, in a clause for each way."""
        found = np.zeros((len(_VERDICTS), len(self.cuts)), dtype=bool)
        for (cohort, period), size in counts.people.items():
            peers = [group for group in self.groups if group.period == period]
            if cohort and self.has_cohorts:
                peers = [group for group in peers if group.cohort == cohort]
            if not peers or size < 3:
                continue
            recorded, *beyond = counts.cells[cohort, period]
            usual = np.max([group.beyond for group in peers], axis=0).reshape(4, -1)
            is_beyond = _least(np.array(beyond), recorded) > usual + _MARGIN
            found[:2] |= is_beyond.reshape(2, 2, -1).any(axis=1)
            found[2] |= 1 - _least(size - recorded, size) < _GONE * np.min([group.recorded for group in peers], axis=0)
        names = np.array(list(self.cuts))
        return [
            f"{_listed(names[mask].tolist())} {verdict}"
            for verdict, mask in zip(_VERDICTS, found, strict=True)
            if mask.any()
        ]


@dataclass(frozen=True)
class Counts:
    """By group: its people, and for each measure how many have it and how many of those are beyond each cut."""

    people: Counter[Group] = field(default_factory=Counter)
    cells: dict[Group, Ints] = field(default_factory=dict)  # (5, measures)

    def __add__(self, other: Counts) -> Counts:
        shared = {group: self.cells[group] + other.cells[group] for group in self.cells.keys() & other.cells.keys()}
        return Counts(self.people + other.people, self.cells | other.cells | shared)


def describe(visits: pl.DataFrame, selection: Selection) -> Typical:
    """The figures of a model's training `visits`. A measure or a group of too few people has none."""
    read = Vetted.of(visits, Scales.of(dict.fromkeys(selection.concepts, OwnConcept())))
    drawn, cuts = _one_each(read, np.flatnonzero(read.faults.is_null())), {}
    for name in dict.fromkeys([*selection.concepts, *_CONTEXT]):
        values = read.values[read.names.index(name), drawn["row"]]
        is_known = ~np.isnan(values)
        if drawn["participant_id"].filter(is_known).n_unique() >= _FEWEST_PEOPLE:
            means = [float(f"{fifth.mean():.4g}") for fifth in np.array_split(np.sort(values[is_known]), 5)]
            cuts[name] = (means[0], means[2], means[4])
    everyone = _count(read, drawn.with_columns(cohort=None), cuts)
    counts, groups = everyone + _count(read, drawn.drop_nulls("cohort"), cuts), []
    for (cohort, period), size in sorted(counts.people.items(), key=str):
        if size >= _FEWEST_PEOPLE:
            recorded, *beyond = counts.cells[cohort, period]
            least = _least(recorded, size) * np.isin(list(cuts), _CONTEXT, invert=True)
            most = np.where(recorded >= _FEWEST_PEOPLE, 1 - _least(recorded - np.array(beyond), recorded), 1)
            limits = {"recorded": least.round(3).tolist(), "beyond": most.round(3).ravel().tolist()}
            groups.append(Limits(cohort=cohort, period=period, **limits))
    return Typical(cuts=cuts, groups=groups, has_cohorts=bool(drawn["cohort"].count()))


def _one_each(visits: Vetted, rows: Ints) -> pl.DataFrame:
    """Of `rows`, one for each person and period, drawn by lot in a way that owes nothing to the rest of the batch."""
    years = visits.values[0, rows]
    keys = visits.texts[rows].select("participant_id", "cohort", row=rows, period=np.searchsorted(_PERIODS, years))
    lots = keys.select("participant_id", years=years).hash_rows()
    return keys[lots.arg_sort()].unique(["participant_id", "period"], keep="first")


def _count(visits: Vetted, drawn: pl.DataFrame, cuts: dict[str, tuple[float, float, float]]) -> Counts:
    low, middle, high = np.reshape(list(cuts.values()), (-1, 3)).T[:, :, None]
    counts, columns = Counts(), np.array([visits.names.index(name) for name in cuts], dtype=int)
    for cohort, period, rows in drawn.group_by("cohort", "period").agg("row").iter_rows():
        values = visits.values[np.ix_(columns, rows)]
        tests = [~np.isnan(values), values > high, values > middle, values < middle, values < low]
        counts.people[cohort, period], counts.cells[cohort, period] = len(rows), np.sum(tests, axis=2)
    return counts


def _least(hits: Ints, trials: Ints | int) -> Floats:
    """Clopper and Pearson's lower confidence limit of a share."""
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, _DOUBT), 0.0)


def _listed(names: list[str]) -> str:
    others = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{', '.join(names[:_NAMES_SHOWN])}{others} {'is' if len(names) == 1 else 'are'}"
