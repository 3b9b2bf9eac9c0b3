"""Where a plan leans on its model more than on the data."""

from collections.abc import Iterator

import numpy as np

from nigra.models.mixed import fit_mixed
from nigra.models.trial.design import Design
from nigra.models.trial.entry import FollowUp

SMALL_ARM = 30
_STRETCHED = 1.25  # times the trial's length
_DENSER = 0.6  # times the cohort's gap between visits
_CLEAR = 3  # standard errors


def about_follow_up(rows: FollowUp, design: Design) -> Iterator[str]:
    yield from about_stretch(rows, design, "Progression")
    gaps = np.diff(rows.years)[np.diff(rows.person) == 0]
    theirs, ours = np.median(gaps[gaps > 0]), design.years / (len(design.visits) - 1)
    if ours < _DENSER * theirs:
        yield (
            f"The trial measures every {12 * ours:.3g} months and the cohort every {12 * theirs:.3g}. If errors are "
            "alike at close visits, the extra ones help less than is assumed, and the trial needs more people."
        )
    curved = fit_mixed(rows.person, rows.years, rows.values, rows.years[:, None] ** 2)
    start, bend = curved.effects[1:]
    end = start + 2 * bend * design.years
    if bend**2 > _CLEAR**2 * curved.effects_covariance[2, 2] and abs(end - start) > abs(end + start) / 4:
        yield (
            f"The mean course is not straight: it changes by {start:.3g} a year at entry and by {end:.3g} at the end. "
            "The plan uses the average slope, so check that slowing it is the effect that you mean."
        )


def about_stretch(rows: FollowUp, design: Design, subject: str) -> Iterator[str]:
    if rows.years.max() > _STRETCHED * design.years:
        yield (
            f"{subject} is estimated over {rows.years.max():.2g} years, longer than the trial, as the cohort's visits "
            "are too far apart for less."
        )
