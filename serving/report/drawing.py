"""What the chapters' figures share."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from nigra.models.frames import Floats
from nigra.serving.report.parts import COHORT_COLOURS, GREY, Plot

MOST_LABELLED = 10  # rows of a heat map whose cells still hold full-size numbers


def by_cohort(visits: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each diagnostic group's name, colour and rows, from controls to patients."""
    groups = {
        cohort: rows
        for (cohort,), rows in visits.sort("cohort", maintain_order=True).group_by("cohort", maintain_order=True)
    }
    for cohort in dict.fromkeys([*COHORT_COLOURS, *groups]):
        if cohort in groups:
            label = cohort or ("everyone" if len(groups) == 1 else "not recorded")
            yield label, COHORT_COLOURS.get(cohort, GREY), groups[cohort]


def cohort_key(visits: pl.DataFrame) -> dict[str, str]:
    return {label: colour for label, colour, _ in by_cohort(visits)}


def some_people(visits: pl.DataFrame, count: int) -> pl.DataFrame:
    """The rows of `count` people, taken at random but the same every time."""
    people = visits.select("participant_id").unique().sort("participant_id")
    return visits.join(people.sample(min(count, people.height), seed=0), "participant_id", "semi")


def profiles(panel: Axes, rows: pl.DataFrame, x: str, y: str, alpha: float) -> None:
    """A line for each person in their group's colour, or a dot if they have one value."""
    rows = rows.drop_nulls([x, y]).sort("participant_id", x)
    for _, colour, members in sorted(by_cohort(rows), key=lambda group: -group[2].height):  # the smallest on top
        points = members.select(x, y).to_numpy().astype(float)
        lines = np.split(points, np.flatnonzero(members["participant_id"].is_first_distinct())[1:])
        panel.add_collection(LineCollection(lines, colors=colour, alpha=alpha, linewidths=0.6))
        alone = points[members["participant_id"].is_unique().to_numpy()]
        panel.scatter(alone[:, 0], alone[:, 1], 4, colour, alpha=alpha, linewidths=0)


def per_outcome(
    caption: str,
    outcomes: Sequence[str],
    paint: Callable[[Axes, str], None],
    labels: tuple[str, str],
    key: dict[str, str],
) -> Plot:
    """A small panel for each outcome, with the axes' `labels` and a `key` of colours in common."""

    def paint_all(axes: list[Axes]) -> None:
        for panel, outcome in zip(axes, outcomes, strict=True):
            panel.sharex(axes[0])
            paint(panel, outcome)
            panel.set_title(outcome, y=1)  # a fixed height spares the layout a costly search
            panel.locator_params(nbins=4)
        figure = axes[0].figure
        figure.supxlabel(labels[0], fontsize="medium")
        figure.supylabel(labels[1], fontsize="medium")
        if len(key) > 1:
            handles = [Line2D([], [], color=colour) for colour in key.values()]
            figure.legend(handles, key, loc="outside upper right", ncols=len(key))

    return Plot.draw(caption, paint_all, len(outcomes), 4, 2.1 if len(outcomes) > 4 else 3)


def heat_map(panel: Axes, matrix: Floats, rows: Sequence[str], *, signed: bool) -> None:
    """Correlations if `signed`, else shares, with each cell's value written in it."""
    panel.imshow(matrix, cmap="RdBu_r" if signed else "Blues", vmin=-1 if signed else 0, vmax=1, aspect="auto")
    size = 7.5 if len(rows) <= MOST_LABELLED else 6.5
    for row, column in np.argwhere(~np.isnan(matrix) if signed else matrix > 0.005):
        value = matrix[row, column]
        text, colour = f"{value:z.2f}" if signed else f"{value:.0%}", "white" if abs(value) > 0.6 else "black"
        panel.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)
    panel.set_yticks(range(len(rows)), rows)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)


def correlation_plot(caption: str, pairs: pl.DataFrame, outcomes: Sequence[str]) -> Plot:
    """The lower triangle, from rows of `first`, `second` and `estimate` in which the first is the earlier outcome."""
    estimates = {(first, second): value for first, second, value in pairs.select("first", "second", "estimate").rows()}
    matrix = np.array([[estimates.get((first, second)) for first in outcomes] for second in outcomes], dtype=float)
    matrix[np.triu_indices(len(outcomes))] = np.nan

    def paint(axes: list[Axes]) -> None:
        heat_map(axes[0], matrix[1:, :-1], outcomes[1:], signed=True)
        axes[0].set_xticks(range(len(outcomes) - 1), outcomes[:-1], rotation=35, ha="right", rotation_mode="anchor")

    return Plot.draw(caption, paint, height=1 + 0.25 * len(outcomes))
