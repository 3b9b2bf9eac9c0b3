"""Forecasts for new people, in their outcomes' own units."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import ndtri

from nigra.models import results
from nigra.models.bands import BANDS
from nigra.models.flags import COPIED, TOO_LATE, USUAL_SDS, Ranges, unlike, unusual_firsts
from nigra.models.forecaster.correction import Correction
from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.reading import Read, Reader
from nigra.models.forecaster.series import Series
from nigra.models.frames import Bools, Floats, Frame, Ints, Masks, columns_of, like
from nigra.models.panel import KEYS, Panel

PART = 16_384  # visits, or forecasts, computed at a time
_EARLY = 0.5  # spans before the usual entry, from which a visit is flagged
UNFOLLOWED = "the training data do not follow this outcome so far"
OTHERS_ONLY = "the training data follow {} only in other groups of people"


@dataclass(frozen=True)
class Scorer:
    """All that forecasting a person needs."""

    reader: Reader
    dynamics: Dynamics
    corrections: list[Correction]
    follow_up: Floats  # how far each outcome was followed, in spans
    least_wait: float  # hardly any visit came sooner, so nothing says that a value repeats more closely then
    unfollowed: Bools  # (coded covariates, outcomes): these get no forecast, which would be another group's course
    first_ranges: Ranges = field(default_factory=dict)

    @property
    def followed(self) -> Bools:
        """The outcomes that enough people had at a later visit."""
        return np.array([correction.longest_wait > 0 for correction in self.corrections])

    def predict(self, visits: Frame, ahead: float, hindsight: bool) -> Frame:
        panel = self.reader.panel(visits)
        read, after = self.reader.read(panel), panel.horizon(hindsight)
        years = panel.years + ahead
        given = np.where((years < panel.years[after])[:, None], read.held, np.nan)
        later = self._later(read, after, years, given)
        measures, flags = self._evidence(panel, read, after, later)
        flags |= zip(map(OTHERS_ONLY.format, self.reader.links), self._withheld(later).T, strict=True)
        series = read.series
        del read, given, years  # the scores of a million visits need the room
        found = self._quantiles(series, after, later, BANDS)
        del series, later
        columns = {
            f"{name}_forecast{'' if band == 'median' else f'_{band}'}": found[position, :, k]
            for k, name in enumerate(self.reader.links)
            for position, band in enumerate(BANDS)
        }
        return results.scores(panel, columns, measures=measures, reasons={}, flags=flags)

    def forecast(self, visits: Frame, at: Frame, levels: dict[str, float]) -> Frame:
        panel, future = self.reader.panel(visits), Panel.of(at, optional=self.reader.names)
        read, last = self.reader.read(panel), panel.rows_before(future)
        known = np.flatnonzero(last >= 0)
        known = known[np.argsort(last[known], kind="stable")]
        after, given = last[known], self.reader.given(future)[known]
        later = self._later(read, after, future.years[known], given)
        outcomes, (measures, flags) = list(self.reader.links), self._evidence(panel, read, after, later)
        found = np.full((len(levels), len(future), len(outcomes)), np.nan)
        found[:, known] = self._quantiles(read.series, after, later, levels)
        flags[UNFOLLOWED] = (later.time[:, None] > self.follow_up) & ~flags[TOO_LATE][:, None]
        by_outcome = np.eye(len(outcomes), dtype=bool)[:, None] & self._withheld(later)
        reasons = dict(zip(map(OTHERS_ONLY.format, outcomes), by_outcome, strict=True))

        def everywhere(masks: Masks) -> Masks:
            whole = {text: np.zeros((len(future), *mask.shape[1:]), dtype=bool) for text, mask in masks.items()}
            for text, mask in masks.items():
                whole[text][known] = mask
            return whole

        bands = dict(zip(levels, found, strict=True))
        notes = {"measures": everywhere(measures), "reasons": everywhere(reasons), "flags": everywhere(flags)}
        return results.forecasts(future, outcomes, bands, **notes)

    def simulate(self, at: Frame, seed: int) -> Frame:
        panel = Panel.of(columns_of(at, KEYS, self.reader.names), self.reader.names, list(self.reader.links))
        scores = self.dynamics.simulate(self.reader.read(panel).series, np.random.default_rng(seed))
        values = {name: link.to_values(scores[:, k]) for k, (name, link) in enumerate(self.reader.links.items())}
        return like(panel.table.with_columns(pl.DataFrame(values))[np.argsort(panel.order)], at, same_rows=True)

    def _later(self, read: Read, after: Ints, years: Floats, given: Floats) -> Series:
        """The visits that are asked about. A `given` covariate counts only if the person has an earlier one."""
        held = read.held[after]
        covariates = np.where(np.isnan(given + held), held, given) - read.offset[after]
        time, placed = self.reader.place(years, read.entry[after], covariates)
        return Series(read.series.person[after], time, placed, np.empty((len(after), 0)))

    def _quantiles(self, series: Series, after: Ints, later: Series, levels: dict[str, float]) -> Floats:
        """The (levels, queries, outcomes) forecasts of `later`, each from the rows up to the sorted `after`."""
        measured = series.measured
        series, after = series[measured], np.cumsum(measured)[after] - 1
        known = np.append(series.person, -1)[after] == later.person
        found = np.full((len(self.corrections), len(levels), len(after)), np.nan)
        scores, queries, after = ndtri(list(levels.values())), np.flatnonzero(known), after[known]
        edges = np.append(np.searchsorted(after, np.arange(0, len(series), PART)), np.arange(0, len(after), PART))
        for low, high in pairwise(np.union1d(edges, [len(after)])):
            first, part = np.searchsorted(series.person, series.person[after[low]]), queries[low:high]
            history = series[first : after[high - 1] + 1]
            found[:, :, part] = self._part(history, after[low:high] - first, later[part], scores)
        found.transpose(0, 2, 1)[self._withheld(later).T] = np.nan
        return found.transpose(1, 2, 0)

    def _withheld(self, later: Series) -> Bools:
        withheld: Bools = self.reader.members(later) @ self.unfollowed
        return withheld

    def _part(self, series: Series, after: Ints, later: Series, scores: Floats) -> Floats:
        """The (outcomes, levels, queries) forecasts. With hindsight, a time between two visits needs no correction."""
        found, is_past = np.empty((len(self.corrections), len(scores), len(after))), later.time < series.time[after]
        outlook = self.dynamics.outlook(series, after[~is_past], later[~is_past], self.least_wait)
        past = self.dynamics.between(series, later[is_past]) if is_past.any() else None
        for k, (link, correction) in enumerate(zip(self.reader.links.values(), self.corrections, strict=True)):
            found[k][:, ~is_past] = correction.quantiles(outlook, k, link.sign * scores)
            if past:
                found[k][:, is_past] = past[0][:, k] + np.outer(link.sign * scores, past[1][:, k])
            found[k] = link.to_values(found[k])
        return found

    def _evidence(self, panel: Panel, read: Read, after: Ints, later: Series) -> tuple[Masks, dict[str, Bools]]:
        """The measures and the flags of each forecast."""
        reader, series, outcomes = self.reader, read.series, list(self.reader.links)
        values = panel.matrix(outcomes)
        odd_values = unusual_firsts(self.first_ranges, panel, outcomes, values)
        for column, link, scores in zip(odd_values.T, reader.links.values(), series.values.T, strict=True):
            column |= link.is_unusual(scores)
        odd_times, odd_covariates = series.measured & (series.time < -_EARLY), np.abs(read.held) > USUAL_SDS
        unusual = panel.seen(np.column_stack([odd_values, odd_times, reader.by_covariate(odd_covariates)]))[after]
        unusual[:, len(outcomes) + 1 :] |= reader.by_covariate(np.abs(later.covariates) > USUAL_SDS)
        flags = unlike([*outcomes, "years", *reader.names], unusual)
        texts = (f"{name} is missing at the first visit, so the average was taken" for name in reader.names)
        flags |= zip(texts, reader.by_covariate(read.lacked[after]).T, strict=True)
        flags[COPIED] = panel.seen(panel.copies(values)[:, None])[after, 0]
        flags[TOO_LATE] = later.time > self.follow_up.max()
        return dict(zip(outcomes, panel.seen(~np.isnan(series.values))[after].T, strict=True)), flags
