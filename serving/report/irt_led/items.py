"""Each item beside the model, and in other groups of people."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from textwrap import fill

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nigra.errors import ConvergenceError, UnsupportedDataError
from nigra.models.frames import Frame
from nigra.models.irt.graded_response import FEWEST_PEOPLE, GradedResponse
from nigra.models.irt.invariance import differential_functioning
from nigra.models.irt.item_checks import item_fit
from nigra.models.irt.item_patterns import item_curves, rating_shares
from nigra.models.irt.progression import untreated_exams
from nigra.serving.report.drawing import DIMENSIONS, fixed_margins
from nigra.serving.report.irt_led.examined import Examined, item_label
from nigra.serving.report.parts import GREY, Plot, Table, p_value

FEWEST_BEHIND_A_DOT = 1.5  # exams


def curves(examined: Examined) -> Iterator[Plot]:
    def paint(panel: Axes, rows: pl.DataFrame, colour: str) -> None:
        panel.plot(rows["severity"], rows["expected"], color=colour)
        seen = rows.filter(pl.col("exams") >= FEWEST_BEHIND_A_DOT).gather_every(2)
        panel.plot(seen["severity"], seen["observed"], ".", color="black", markersize=3)
        panel.set(xticks=[-2, 0, 2], ylim=(0, max(1, panel.get_ylim()[1])))
        panel.yaxis.set_major_locator(MaxNLocator(3, integer=True))

    table = _by_dimension(examined, item_curves, examined.exams).filter(pl.col("severity").abs() < 3.1)
    caption = (
        "Item curves: the model's mean rating (lines) and the observed one (dots), with each exam spread over the "
        "severities that it makes probable."
    )
    yield _per_item(caption, examined, table, paint, ("Severity", "Mean rating"))


def mirrors(examined: Examined) -> Iterator[Plot]:
    def paint(panel: Axes, rows: pl.DataFrame, colour: str) -> None:
        ratings, width = rows["rating"], 50 / max(rows.height, 5)
        panel.vlines(ratings, 0, 100 * rows["observed"], color=colour, linewidth=width)
        panel.vlines(ratings, 0, -100 * rows["expected"], color=GREY, alpha=0.45, linewidth=width)
        panel.vlines(ratings, -100 * rows["lower"], -100 * rows["upper"], color="black", linewidth=0.8)
        reach = 105 * max(*rows["observed"], *rows["upper"])
        panel.set(xlim=(ratings[0] - 0.7, ratings[-1] + 0.7), ylim=(-reach, reach))
        panel.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        panel.yaxis.set_major_locator(MaxNLocator(3, symmetric=True, steps=[1, 2, 4, 5]))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{abs(share):g}"))

    table = _by_dimension(examined, rating_shares, examined.exams)
    caption = "Mirror plots: how often each rating is observed (up) and expected (down, with its 95% range)."
    yield _per_item(caption, examined, table, paint, ("Rating", "Share of exams, %"))


def fit(examined: Examined) -> Iterator[Table]:
    table = _by_dimension(examined, item_fit, examined.exams.filter(~pl.col("held_out")))
    caption = (
        "Item fit among the people trained on: each item against what the others predict of it. A mean square above 1 "
        "is noisier than the model says"
    )
    yield Table(caption, _readable(table), folded=True)


def between_cohorts(examined: Examined) -> Iterator[Table]:
    scored = examined.scored
    everyone = scored.select(scored.bundle.card.selection.model_copy(update={"cohorts": ()}))
    yield from _functioning(examined, _sound_exams(examined, everyone).rename({"cohort": "group"}), "diagnostic groups")


def between_sources(examined: Examined) -> Iterator[Table]:
    scored, card = examined.scored, examined.scored.bundle.card
    sources = {name: _sound_exams(examined, scored.select(card.selection, name)) for name in scored.other_sources}
    sources[card.source or ""] = examined.exams
    exams = pl.concat(rows.select(*card.selection.concepts, group=pl.lit(name)) for name, rows in sources.items())
    yield from _functioning(examined, exams, "sources")


def _sound_exams(examined: Examined, visits: pl.DataFrame) -> pl.DataFrame:
    exams = pl.DataFrame(untreated_exams(examined.model, visits))
    return exams.filter(pl.DataFrame(examined.model.predict(exams))["reason"].is_null())


def _functioning(examined: Examined, exams: pl.DataFrame, between: str) -> Iterator[Table]:
    exams = exams.drop_nulls("group").filter(pl.len().over("group") >= FEWEST_PEOPLE)
    if exams["group"].n_unique() < 2:
        return
    table = _by_dimension(examined, lambda model, rows: differential_functioning(model, rows, "group"), exams)
    groups = ", ".join(f"{name} {count:,}" for name, count in exams.group_by("group").len().sort("group").rows())
    if tested := table["q_value"].count():
        caption = (
            f"Differential item functioning between {between} ({groups}). At the same severity, "
            f"{(table['q_value'] < 0.05).sum()} of {tested} items tested differ, at a false discovery rate of 5%"
        )
        yield Table(caption, _readable(table.drop_nulls("q_value")), folded=True)


def _by_dimension(
    examined: Examined, statistic: Callable[[GradedResponse, pl.DataFrame], Frame], exams: pl.DataFrame
) -> pl.DataFrame:
    """The rows of each dimension that has the data for `statistic`."""
    tables = []
    for name in DIMENSIONS:
        with suppress(UnsupportedDataError, ConvergenceError):
            tables.append(pl.DataFrame(statistic(examined.model.dimensions_[name], exams)))
    if not tables:
        raise UnsupportedDataError("Neither dimension has enough exams; add people.")
    return pl.concat(tables)


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    chances = [p_value(name).alias(name) for name in ("p_value", "q_value") if name in table.columns]
    labels = pl.Series("item", [item_label(item) for item in table["item"]])
    return table.with_columns(labels, *chances).with_columns(pl.col(pl.Float64).round(2))


def _per_item(
    caption: str,
    examined: Examined,
    table: pl.DataFrame,
    paint: Callable[[Axes, pl.DataFrame, str], None],
    labels: tuple[str, str],
) -> Plot:
    parts = table.partition_by("item")

    def paint_all(axes: list[Axes]) -> None:
        for panel, rows in zip(axes, parts, strict=True):
            paint(panel, rows, examined.colours[item := rows["item"][0]])
            panel.set_title(fill(item_label(item), 20), fontsize=7)
            panel.tick_params(labelsize=7, length=2)
        figure = fixed_margins(axes, 0.55, 0.45, 0.32, (0.3, 0.58))
        figure.supxlabel(labels[0], fontsize="medium")
        figure.supylabel(labels[1], fontsize="medium", x=0.005)

    return Plot.draw(
        caption, paint_all, len(parts), 6 if 14 < len(parts) <= 18 else 7, 1.45 if len(parts) > 14 else 1.7
    )
