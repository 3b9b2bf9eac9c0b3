"""What the chapters' figures share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import fill

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nigra.models.frames import Floats
from nigra.serving.report.parts import BLUE, COHORT_COLOURS, GREY, ORANGE, Plot

DIMENSIONS = {"tremor": ("Tremor", ORANGE), "nontremor": ("Non-tremor", BLUE)}  # title and colour
_RIGHT = 0.15  # inches of margin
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


def fixed_margins(axes: list[Axes], left: float, bottom: float, top: float, gaps: tuple[float, float]) -> Figure:
    """Lay a grid out by margins and by `gaps` across and down, in inches. A search would cost more than the drawing."""
    figure, cell = axes[0].get_figure(root=True), axes[0].get_subplotspec()
    assert figure
    assert cell
    (width, height), (rows, columns) = figure.get_size_inches(), cell.get_geometry()[:2]
    across = gaps[0] * columns / (width - left - _RIGHT - gaps[0] * (columns - 1))
    down = gaps[1] * rows / (height - bottom - top - gaps[1] * (rows - 1))
    figure.set_layout_engine(None)
    figure.subplots_adjust(left / width, bottom / height, 1 - _RIGHT / width, 1 - top / height, across, down)
    return figure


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
            panel.set_title(outcome, fontsize=9)
            panel.locator_params(nbins=4)
        figure = fixed_margins(axes, 0.75, 0.5, 0.5 if len(key) > 1 else 0.3, (0.55, 0.55))
        figure.supxlabel(labels[0], fontsize="medium")
        figure.supylabel(labels[1], fontsize="medium", x=0.005)
        if len(key) > 1:
            _key(figure, {label: Line2D([], [], color=colour) for label, colour in key.items()})

    return Plot.draw(caption, paint_all, len(outcomes), _columns(len(outcomes)), 2.1 if len(outcomes) > 4 else 3)


def small_panels(caption: str, titles: dict[str, str], paint: Callable[[Axes, str], None], across: str) -> Plot:
    """A panel for each of `titles`, under one key of whatever `paint` labels."""
    columns = _columns(len(titles))
    wrapped = [fill(title, 120 // columns - 5, max_lines=2, placeholder="...") for title in titles.values()]
    headroom = 0.15 * any("\n" in title for title in wrapped)

    def paint_all(axes: list[Axes]) -> None:
        key: dict[str, Artist] = {}
        for number, (panel, name, title) in enumerate(zip(axes, titles, wrapped, strict=True)):
            panel.locator_params(nbins=4 if columns > 2 else 6)
            panel.set_title(title, fontsize=9)
            if columns > 2:
                panel.sharex(axes[0])
            if number >= len(axes) - columns:
                panel.set_xlabel(across, fontsize=8)
            paint(panel, name)
            handles, labels = panel.get_legend_handles_labels()
            key |= zip(labels, handles, strict=True)
        figure = fixed_margins(axes, 0.55, 0.45, (0.45 if key else 0.25) + headroom, (0.55, 0.6 + headroom))
        if key:
            _key(figure, key)

    return Plot.draw(caption, paint_all, len(titles), columns, 2.1 if len(titles) > 4 else 2.5)


def _columns(panels: int) -> int:
    return 3 if panels in (5, 6, 9) else min(panels, 4)


def _key(figure: Figure, handles: Mapping[str, Artist]) -> None:
    spacing = {"borderaxespad": 0, "handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1.2}
    figure.legend(handles.values(), handles, loc="upper right", ncols=len(handles), **spacing)


def state_colours(count: int) -> list[str]:
    return [to_hex(shade) for shade in 0.88 * colormaps["turbo"](np.linspace(0.06, 0.96, count))[:, :3]]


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
