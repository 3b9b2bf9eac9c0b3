"""State probabilities for a frame of visits, with what they rest on and what is doubtful about them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import chi2

from nigra.models import results
from nigra.models.flags import COPIED, NOT_COMPUTABLE, TOO_LATE
from nigra.models.frames import Bools, Floats, Frame, Ints
from nigra.models.hmm.contrastive import UNUSUAL_TAIL, UNUSUAL_VISIT
from nigra.models.hmm.doses import Doses
from nigra.models.hmm.filtering import Filtered, look_back, run_filter
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader, Reading
from nigra.models.panel import Panel

HIGH_DOSE = 2.0  # times the 97.5th percentile in training
UNKNOWN_DOSE = "an unknown dose was averaged over treated people's doses"
HIGH_DOSE_FLAG = "a dose is far above those in training"
CARRIED = "this visit has no measure, so its state rests on the others"
NEGATIVE_DOSE = "a dose is negative"
UNLEARNED_DOSE = "a visit is treated, and the model was fitted to untreated visits only"
TOO_EARLY = "the visit precedes the person's first measure"


@dataclass(frozen=True)
class States:
    """Everything is in the panel's sorted order."""

    panel: Panel
    probabilities: Floats
    state: Ints  # from 0
    measures: dict[str, Bools]
    reasons: dict[str, Bools]
    flags: dict[str, Bools]

    def scores(self, columns: Mapping[str, NDArray[np.generic]]) -> Frame:
        return results.scores(self.panel, columns, measures=self.measures, reasons=self.reasons, flags=self.flags)

    @property
    def numbers(self) -> pl.Series:
        """The states from 1, and null where a visit is not scored."""
        scored = np.any(list(self.measures.values()), axis=0) & ~np.any([*self.reasons.values()], axis=0)
        return pl.Series(self.state + 1).scatter(np.flatnonzero(~scored), None)


def state_columns(state: Ints, probabilities: Floats) -> dict[str, NDArray[np.generic]]:
    return {"state": state + 1} | {f"state_{k}_probability": each for k, each in enumerate(probabilities.T, start=1)}


def score_states(parameters: Parameters, reader: Reader, panel: Panel, hindsight: bool) -> States:
    probabilities, state = np.empty((len(panel), parameters.num_states)), np.empty(len(panel), dtype=np.int64)
    measures = np.empty((len(reader.features), len(panel)), dtype=bool)
    reasons: dict[str, Bools] = defaultdict(lambda: np.zeros(len(panel), dtype=bool))
    flags: dict[str, Bools] = defaultdict(lambda: np.zeros(len(panel), dtype=bool))
    for rows, reading in reader.read_blocks(panel):
        filtered, horizon = run_filter(parameters, reading.data), reading.panel.horizon()
        believed, path = filtered.probabilities, filtered.probabilities.argmax(axis=1)
        if hindsight:
            believed, path = look_back(parameters, reading.data, filtered)
        probabilities[rows], state[rows] = believed[horizon], path[horizon]
        measures[:, rows] = reading.panel.seen(reading.observed, hindsight).T
        for masks, found in zip((reasons, flags), doubts(reading, filtered, reader, hindsight), strict=True):
            for text, mask in found.items():
                masks[text][rows] = mask
    return States(panel, probabilities, state, dict(zip(reader.features, measures, strict=True)), reasons, flags)


def doubts(
    reading: Reading, filtered: Filtered, reader: Reader, hindsight: bool = False
) -> tuple[dict[str, Bools], dict[str, Bools]]:
    """The reasons not to score each row, and the flags on its score."""
    panel, data = reading.panel, reading.data
    limits = chi2.isf(UNUSUAL_TAIL, np.maximum(data.evidence.ranks, 1))[data.evidence.pattern]
    reasons, flags = dose_doubts(reading.doses, reading.at_least, reader.doses)
    reasons[NOT_COMPUTABLE] = ~np.isfinite(filtered.log_likelihood)
    flags[UNUSUAL_VISIT] = reading.unusual | (filtered.distance > limits)
    flags[COPIED] = reading.copies
    reasons, flags = (
        {text: reading.so_far(mask, hindsight) for text, mask in some.items()} for some in (reasons, flags)
    )
    reasons[TOO_EARLY] = reading.so_far(reading.measured, hindsight) & ~reading.so_far(reading.measured)
    last_measured = np.maximum.accumulate(np.where(reading.measured, np.arange(len(panel)), 0))[panel.horizon()]
    flags[CARRIED] = panel.years[last_measured] != panel.years
    flags[TOO_LATE] = panel.years - reading.origin[panel.person] > reader.follow_up
    return reasons, flags


def dose_doubts(given: Floats, at_least: Floats, doses: Doses) -> tuple[dict[str, Bools], dict[str, Bools]]:
    high = np.where(np.isnan(given), at_least, given) > HIGH_DOSE * doses.quantiles[-1]
    reasons = {NEGATIVE_DOSE: given < 0, UNLEARNED_DOSE: ~(given <= 0) & (not doses.any_treated)}
    return reasons, {UNKNOWN_DOSE: np.isnan(given), HIGH_DOSE_FLAG: high}
