"""How well each model forecast people whom it had not seen, beside two simple rules."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.models.evaluation.backtest import MODEL
from nigra.models.evaluation.summary import ALL, HORIZONS
from nigra.serving.report.parts import BLUE, GREY, ORANGE, Chapter, Plot, Table, interval_text, with_interval

_RULE = "mixed model"
_STYLES = {MODEL: (BLUE, "o"), _RULE: (ORANGE, "s"), "last value": (GREY, "^")}
_LEAD = (
    "Each test person's first few visits were shown, and all of their later ones forecast. Error is the mean absolute "
    "error of the median. CRPS scores the whole forecast, and is lower when it is both sharp and right. Coverage is "
    "the share of values inside the 95% interval. The models forecast different outcomes, so compare each with its "
    "own two rules, and not with another model."
)
_NOTE = "Over all outcomes, in SDs of the training data, with 95% bootstrap intervals over people."


def chapter(evaluations: dict[str, pl.DataFrame]) -> Chapter:
    """`evaluations` has each model's figures under its title."""
    untested = [f"{title} had too few people to be tested on." for title, rows in evaluations.items() if not len(rows)]
    tested = {title: rows.with_columns(model=pl.lit(title)) for title, rows in evaluations.items() if len(rows)}
    exhibits = list(_exhibits(pl.concat(tested.values()))) if tested else []
    return Chapter("Forecasts of other people", _LEAD if tested else "", untested, exhibits)


def sentence(title: str, evaluation: pl.DataFrame) -> str:
    """A model's result for the summary."""
    rows = _overall(evaluation).filter(~pl.col("external"))
    if not (figures := {row["method"]: row for row in rows.to_dicts()}):
        return f"{title} has not been tested on held-out people."
    own = figures.pop(MODEL)
    rules = " and ".join(f"{row['crps']:.3f} for the {method}" for method, row in figures.items())
    crps = interval_text(own["crps"], own["crps_lower"], own["crps_upper"], 3)
    return (
        f"{title}: on {own['people']:,} held-out people its CRPS was {crps} SDs, against {rules}. "
        f"Its 95% intervals held {own['coverage']:.0%} of the values."
    )


def _overall(rows: pl.DataFrame, but: str = "") -> pl.DataFrame:
    """The rows that are broken down by nothing, or by nothing `but` this."""
    return rows.filter((pl.col(name) == ALL) != (name == but) for name in ("group", "outcome", "horizon"))


def _exhibits(rows: pl.DataFrame) -> Iterator[Plot | Table]:
    held_out, external = rows.filter(~pl.col("external")), rows.filter("external")
    if held_out.height:
        yield Table("The held-out fifth of each model's own source", _by_method(held_out), note=_NOTE)
    if (horizons := _overall(held_out, "horizon")).height:
        yield _by_horizon(horizons)
    if external.height:
        note = f"{_NOTE} Another source may have only some of the outcomes."
        yield Table("External validation, on the other sources", _by_method(external), note=note)
    if (groups := _overall(held_out, "group")).height:
        yield Table("Held-out people, by sex and by age at baseline", _against_rule(groups, "group", 2), note=_NOTE)
    for (title,), outcomes in _overall(held_out, "outcome").group_by("model", maintain_order=True):
        table = _against_rule(outcomes, "outcome").drop("model")
        yield Table(f"{title} on held-out people, by outcome and in its own units", table, folded=True)


def _coverage(rows: pl.DataFrame) -> pl.Series:
    return with_interval(rows.select(pl.col("^coverage.*$") * 100), "coverage", 0).alias("coverage, %")


def _once(*names: str) -> list[pl.Expr]:
    """Columns that are blank where they would repeat the row above."""
    return [pl.when(pl.struct(names[: end + 1]).is_first_distinct()).then(name) for end, name in enumerate(names)]


def _by_method(rows: pl.DataFrame) -> pl.DataFrame:
    rows = _overall(rows)
    return rows.select(
        *_once("model", "tested_on", "people"),
        pl.col("method").replace(MODEL, "the model").alias("forecast by"),
        with_interval(rows, "error", 3),
        with_interval(rows, "crps", 3).alias("CRPS"),
        _coverage(rows),
    )


def _against_rule(rows: pl.DataFrame, by: str, decimals: int | None = None) -> pl.DataFrame:
    rule = rows.filter(method=_RULE).select("model", by, rule="crps")
    rows = rows.filter(method=MODEL).join(rule, ["model", by], "left", maintain_order="left")
    return rows.select(
        *_once("model"),
        by,
        "people",
        with_interval(rows, "error", decimals),
        with_interval(rows, "crps", decimals).alias("CRPS"),
        (pl.col("crps") / pl.col("rule")).round(2).alias(f"ratio to {_RULE}"),
        _coverage(rows),
    )


def _by_horizon(rows: pl.DataFrame) -> Plot:
    models, spans = rows.partition_by("model"), list(HORIZONS)
    labels = [span.removesuffix(" years").removesuffix(" year") for span in spans]

    def paint(axes: list[Axes]) -> None:
        for number, panel in enumerate(axes):
            is_coverage, theirs = number >= len(models), models[number % len(models)]
            name, scale = ("coverage", 100) if is_coverage else ("crps", 1)
            for shift, (method, (colour, marker)) in zip((-0.2, 0, 0.2), _STYLES.items(), strict=True):
                points = theirs.filter(method=method)
                places = np.array([spans.index(span) for span in points["horizon"]]) + shift
                panel.vlines(places, scale * points[f"{name}_lower"], scale * points[f"{name}_upper"], colour, lw=1)
                panel.plot(places, scale * points[name], marker, color=colour, ms=4, label=method)
            panel.set_xticks(range(len(spans)), labels, fontsize=8)
            panel.set_xlim(-0.5, len(spans) - 0.5)
            if is_coverage:
                panel.axhline(95, color=GREY, linewidth=0.6, linestyle=":")
            else:
                panel.set(title=theirs["model"][0], ylim=0)
        axes[0].figure.supxlabel("Years ahead", fontsize="medium")
        axes[0].set_ylabel("CRPS, in training SDs")
        axes[len(models)].set_ylabel("Coverage, %")
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=len(_STYLES))

    caption = "Held-out people, by the forecast's horizon, with 95% intervals. Coverage should be on the dotted line."
    return Plot.draw(caption, paint, 2 * len(models), max(len(models), 2), 2.4)
