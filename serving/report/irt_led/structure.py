"""Whether two severities are enough: components, clusters and what the model leaves over."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nigra.models.irt.item_patterns import residual_correlations
from nigra.models.irt.structure import item_clusters, principal_components
from nigra.serving.report.irt_led.examined import Examined, item_label, item_number
from nigra.serving.report.parts import GREY, Plot

KEY = "Non-tremor items are blue and tremor items orange."
STRETCH = 3  # SDs of a score for a loading of 1
MOST_COMPONENTS = 10


def components(examined: Examined) -> Iterator[Plot]:
    loadings, scores = map(pl.DataFrame, principal_components(examined.exams, [*examined.colours]))
    explained = loadings.unique("component", maintain_order=True)["explained"].head(MOST_COMPONENTS)
    arrows = loadings.pivot("component", index="item", values="loading").select("item", "1", "2")

    def paint(axes: list[Axes]) -> None:
        biplot, scree = axes
        biplot.scatter(scores["first"], scores["second"], 6, GREY, alpha=0.3, linewidths=0)
        labelled: list[complex] = []
        for item, across, up in arrows.sort("1", descending=True).rows():
            tip, colour = STRETCH * complex(across, up), examined.colours[item]
            biplot.plot([0, tip.real], [0, tip.imag], color=colour, linewidth=0.9, marker=".", markevery=[1])
            if all(abs(tip.real - other.real) > 0.7 or abs(tip.imag - other.imag) > 0.22 for other in labelled):
                biplot.text(tip.real + 0.08, tip.imag, item_number(item), fontsize=7, va="center")
                labelled.append(tip)
        biplot.set(xlabel=f"First component, {explained[0]:.0%}", ylabel=f"Second component, {explained[1]:.0%}")
        scree.bar(numbers := range(1, len(explained) + 1), explained, color=GREY)
        scree.set(xlabel="Component", ylabel="Variance explained", xticks=numbers)
        scree.yaxis.set_major_formatter(PercentFormatter(1, 0))

    caption = (
        f"Principal components of the standardised items in {scores.height:,} complete exams. Dots are people, in SDs, "
        f"and lines are {STRETCH} times the items' loadings, numbered where there is room. {KEY}"
    )
    yield Plot.draw(caption, paint, 2, height=3.6)


def clusters(examined: Examined) -> Iterator[Plot]:
    merges = pl.DataFrame(item_clusters(examined.exams, [*examined.colours]))
    order = [*merges["left"][-1], *merges["right"][-1]]

    def paint(axes: list[Axes]) -> None:
        joints = {(item,): (0.0, float(row)) for row, item in enumerate(order)}
        for left, right, distance in merges.rows():
            (near, top), (far, bottom) = joints[tuple(left)], joints[tuple(right)]
            colours = {examined.colours[item] for item in left + right}
            colour = colours.pop() if len(colours) == 1 else GREY
            axes[0].plot([near, distance, distance, far], [top, top, bottom, bottom], color=colour, linewidth=1.2)
            joints[*left, *right] = distance, (top + bottom) / 2
        _name_rows(axes[0], order, examined.colours)
        axes[0].set(xlabel="One minus the mean correlation", xlim=(0, None), ylim=(len(order) - 0.5, -0.5))

    yield Plot.draw(f"The items, clustered by average linkage. {KEY}", paint, height=0.8 + 0.15 * len(order))


def residuals(examined: Examined) -> Iterator[Plot]:
    pairs = pl.DataFrame(residual_correlations(examined.model, examined.exams)).drop_nulls()
    if not pairs.height:
        return
    order = [*examined.colours]
    matrix = np.full((len(order), len(order)), np.nan)
    for first, second, correlation in pairs.rows():
        column, row = sorted((order.index(first), order.index(second)))
        matrix[row, column] = correlation

    def paint(axes: list[Axes]) -> None:
        image = axes[0].imshow(matrix[1:, :-1], cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        axes[0].figure.colorbar(image, shrink=0.7, label="Correlation")
        _name_rows(axes[0], order[1:], examined.colours)
        axes[0].set_xticks(range(len(order) - 1), map(item_number, order[:-1]), rotation=90, fontsize=8)
        axes[0].spines[:].set_visible(False)

    first, second, highest = pairs.sort("correlation").row(-1)
    caption = (
        "Correlations of the residuals: each rating less that expected at the person's severity. Red marks what two "
        f"severities leave unexplained; the highest is {highest:.2f}, between {item_number(first)} and "
        f"{item_number(second)}. Items that share a severity lean blue even if the model is right, and a lone pair "
        "strongly so."
    )
    yield Plot.draw(caption, paint, height=1.5 + 0.14 * len(order))


def _name_rows(panel: Axes, items: list[str], colours: dict[str, str]) -> None:
    panel.set_yticks(range(len(items)), map(item_label, items), fontsize=8)
    for tick, item in zip(panel.yaxis.get_major_ticks(), items, strict=True):
        tick.tick1line.set(marker="s", markersize=4, color=colours[item], markeredgecolor=colours[item])
