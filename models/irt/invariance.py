"""Differential item functioning: whether an item behaves alike in several groups, at the same severity."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.linalg import block_diag
from scipy.special import chdtrc
from scipy.stats import false_discovery_control

from nigra.errors import ConvergenceError, UnsupportedDataError
from nigra.models.frames import Floats, Frame, columns_of, like
from nigra.models.irt.calibration import ItemLikelihood, Layout, calibrate
from nigra.models.irt.graded_response import FEWEST_PEOPLE, GradedResponse
from nigra.models.irt.item_checks import read_codes
from nigra.models.irt.items import MISSING, categories
from nigra.models.irt.newton import Peak, Surface, climb
from nigra.models.jobs import one_thread

FEWEST_ITEMS = 3


@dataclass(frozen=True)
class Groups:
    """One set of items in several groups. Each group but the first has its own mean and SD of severity.

    The parameters are the items', then four for each such group: the mean, the log SD, and its changes to the
    discrimination and the intercepts of the `studied` item.
    """

    likelihoods: list[ItemLikelihood]
    studied: int

    def __call__(self, parameters: Floats) -> Surface:
        first, *others = self.likelihoods
        size, slopes = first.slope.shape[1], first.slopes
        surface, spare = first(parameters[:size]), 4 * len(others)
        value, scores = surface.value, [np.pad(surface.scores, ((0, 0), (0, spare)))]
        information = block_diag(surface.information, np.zeros((spare, spare)))
        for likelihood, own in zip(others, range(size, len(parameters), 4), strict=True):
            mean, sd = parameters[own], np.exp(parameters[own + 1])
            jacobian = np.eye(size, len(parameters))
            jacobian[slopes[self.studied] + np.arange(2), own + 2 + np.arange(2)] = 1
            # A severity of `mean + sd * z` is a standard z under other slopes and intercepts.
            items, by_slope = jacobian @ parameters, jacobian[slopes]
            jacobian[slopes + 1] += mean * by_slope
            jacobian[slopes] *= sd
            jacobian[slopes + 1, own], jacobian[slopes, own + 1] = items[slopes], sd * items[slopes]
            items[slopes + 1] += mean * items[slopes]
            items[slopes] *= sd
            surface = likelihood(items)
            value += surface.value
            scores.append(surface.scores @ jacobian)
            gradient, bend = surface.scores.sum(axis=0), np.zeros_like(information)  # half the map's own curvature
            bend[own], bend[own + 1] = gradient[slopes + 1] @ by_slope, sd * gradient[slopes] @ by_slope
            bend[own + 1, own + 1] = gradient[slopes] @ items[slopes] / 2
            information += jacobian.T @ surface.information @ jacobian - bend - bend.T
        return Surface(value, np.vstack(scores), information)


def differential_functioning(model: GradedResponse, exams: Frame, group: str) -> Frame:
    """For each `item`, a likelihood ratio test that its discrimination and position are the same in every `group`.

    The items are fitted afresh to `exams`, one per person, and the other items anchor each test. Groups may differ in
    severity. `q_value` is the false discovery rate over the items. An item that some group never varies on has no test.
    """
    rows, codes = read_codes(model, exams)
    labels = columns_of(exams, [group]).fill_nan(None)[group].gather(rows).cast(pl.String)
    member = labels.rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    codes, member = codes[member > 0], member[member > 0] - 1
    layouts, columns = [], []
    for item, column in zip(model.items_, codes.T, strict=True):
        values = np.where(column == MISSING, np.nan, item.ratings[column])
        if len(seen := np.unique(values[column != MISSING])) > 1:
            equal_steps = model.thresholds == "equal_steps"
            layouts.append(Layout(item.name, item.ratings if equal_steps else seen, equal_steps))
            columns.append(categories(values, layouts[-1].ratings))
    sizes = np.bincount(member)
    if len(layouts) < FEWEST_ITEMS or len(sizes) < 2 or sizes.min() < FEWEST_PEOPLE:
        raise UnsupportedDataError(
            f"The test needs {FEWEST_ITEMS} items that vary, and two or more groups of {FEWEST_PEOPLE} exams each; "
            "add data or merge groups."
        )
    codes = np.column_stack(columns)
    by_group = [codes[member == each] for each in np.argsort(-sizes, kind="stable")]
    likelihoods = [ItemLikelihood(layouts, part) for part in by_group]
    with one_thread():
        pooled, *_ = calibrate(layouts, codes, tie_pair=False)
        alike = _fit(Groups(likelihoods, 0), np.pad(pooled.point, (0, 4 * (len(sizes) - 1))), differ=False)
        if alike.fault:
            raise ConvergenceError(f"The fit of all groups {alike.fault}; add data or merge groups.")
        statistics = np.full(len(layouts), np.nan)
        for studied in range(len(layouts)):
            if all(len(np.setdiff1d(part[:, studied], [MISSING])) > 1 for part in by_group):
                apart = _fit(Groups(likelihoods, studied), alike.point, differ=True)
                statistics[studied] = np.nan if apart.fault else max(2 * (apart.surface.value - alike.surface.value), 0)
    degrees = 2 * (len(sizes) - 1)
    p_values, q_values, tested = chdtrc(degrees, statistics), statistics.copy(), ~np.isnan(statistics)
    q_values[tested] = false_discovery_control(p_values[tested])
    table = {"item": [layout.name for layout in layouts], "chi_square": statistics, "degrees_of_freedom": degrees}
    return like(pl.DataFrame(table | {"p_value": p_values, "q_value": q_values}), exams)


def _fit(groups: Groups, start: Floats, differ: bool) -> Peak:
    lower, upper = groups.likelihoods[0].limits()
    reach = np.tile([5.0, 2.0, 10.0 * differ, 20.0 * differ], len(groups.likelihoods) - 1)
    return climb(groups, start, np.append(lower, -reach), np.append(upper, reach))
