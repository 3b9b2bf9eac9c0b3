"""The report of a planned trial."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from nigra.models.bands import Z_95
from nigra.models.trial import Design, Plan
from nigra.models.trial.estimates import GROUPS
from nigra.models.trial.prognosis import FOLDS
from nigra.serving.report.layout import write_page
from nigra.serving.report.parts import BLUE, GREEN, GREY, ORANGE, RED, Chapter, Plot, Table, with_interval
from nigra.serving.trial import Planned
from nigra.workspace import Workspace

_COLOURS = (BLUE, ORANGE, GREEN, RED, GREY)
_FEWEST_IN_A_MEAN = 10
_METHODS = [
    "The trial has two equal arms, and is analysed by a linear mixed model with a random intercept and slope in which "
    "each arm has its own mean line. The treatment changes the mean slope, and no variance.",
    "Sizes follow Liu and Liang's formula. People who leave count up to their last visit, and leave at random.",
    "Enrichment and the prognostic score use only what was known at entry, and their effect is estimated from later "
    "visits alone. So the trial must measure its baseline afresh, and not reuse the screening exam.",
    f"The prognostic score is a ridge regression of people's slopes, and its gain is that on people left out of the "
    f"fit ({FOLDS} folds). The adjusted analysis adds the score and its product with time.",
    f"Intervals are a jackknife over {GROUPS} groups of people. They hold the uncertainty of this cohort's estimates, "
    "and not how a trial's people or its placebo effect may differ. The smallest of many designs is partly luck.",
    "The number to screen counts people like the cohort's, before any other criterion or refusal.",
]


def write_trial(workspace: Workspace, planned: Planned) -> Path:
    plan, outcome = planned.plan, planned.outcome
    sizes = Table(
        "People needed, with 95% intervals",
        readable(plan),
        note="Relative size compares the number to randomise with that of the first row.",
    )
    chapters = [
        Chapter("Sample size", "", [], [sizes, _power(plan)]),
        Chapter(
            "What it rests on",
            f"The course of {outcome} in the cohort, from entry over the length of the trial.",
            planned.basis,
            [_course(plan, outcome), *_inputs(plan)],
        ),
        Chapter("Methods", "", _METHODS, []),
    ]
    title = f"Trial plan: {planned.concept.description or outcome}"
    return write_page(workspace, f"trial-{outcome}", title, chapters, [describe(planned), *findings(plan)])


def describe(planned: Planned) -> str:
    design = planned.plan.design
    return (
        f"The aim is to detect {100 * design.slowing:g}% slower progression of {planned.outcome} "
        f"over {design.years:.3g} year{'s' * (design.years != 1)} ({_schedule(design)}), "
        f"with {100 * design.power:g}% power at a two-sided {100 * design.alpha:g}% "
        f"and {100 * design.dropout:g}% dropout a year."
    )


def readable(plan: Plan) -> pl.DataFrame:
    """The designs that have a size."""
    table = _sized(plan)
    return table.select(
        "population",
        analysis=pl.when("adjusted").then(pl.lit("adjusted")).otherwise(pl.lit("plain")),
        per_arm=with_interval(table, "per_arm", 0),
        in_all="total",
        to_screen=with_interval(table, "to_screen", 0),
        relative_size=with_interval(table, "relative_size", 2),
    )


def findings(plan: Plan) -> list[str]:
    """The answer, then why any design has none, then the cautions."""
    refused = pl.DataFrame(plan.table).drop_nulls("reason").select("population", "adjusted", "reason").rows()
    return [
        *_summary(plan),
        *(f"No {'adjusted ' * adjusted}size for {population}. {reason}" for population, adjusted, reason in refused),
        *(f"Caution. {caution}" for caution in plan.cautions),
    ]


def _sized(plan: Plan) -> pl.DataFrame:
    return pl.DataFrame(plan.table).drop_nulls("per_arm")


def _schedule(design: Design) -> str:
    gaps = 12 * np.diff(design.visits)
    if np.ptp(gaps) < 1e-6 and len(gaps) > 1:
        return f"a visit every {gaps[0]:.3g} months"
    return f"visits at months {', '.join(f'{12 * time:.3g}' for time in design.visits)}"


def _summary(plan: Plan) -> Iterator[str]:
    first, *others = _sized(plan).to_dicts()
    yield (
        f"With no enrichment or adjustment, randomise {first['per_arm']:,} people to each arm "
        f"(95% interval {first['per_arm_lower']:,} to {first['per_arm_upper']:,}), {first['total']:,} in all."
    )
    if clear := [row for row in others if (row["relative_size_upper"] or 1) < 1]:
        best = min(clear, key=lambda row: row["per_arm"])
        yield (
            f"The smallest design that clearly needs fewer ({best['population']}"
            f"{', with prognostic adjustment' * best['adjusted']}) takes {best['per_arm']:,} an arm, "
            f"from {best['to_screen']:,} screened."
        )
    elif others:
        yield "No enriched or adjusted design clearly needs fewer: each interval of relative size reaches 1."


def _power(plan: Plan) -> Plot:
    curves = pl.DataFrame(plan.power_curve())

    def paint(axes: list[Axes]) -> None:
        (panel,) = axes
        key: dict[str, Line2D] = {}
        for number, ((population,), rows) in enumerate(curves.group_by("population", maintain_order=True)):
            for (adjusted,), curve in rows.group_by("adjusted", maintain_order=True):
                style = "--" if adjusted else "-"
                (line,) = panel.plot(curve["per_arm"], curve["power"], style, color=_COLOURS[number % len(_COLOURS)])
                key.setdefault(population, line)
                if not (number or adjusted):
                    limits = curve["power_lower"], curve["power_upper"]
                    panel.fill_between(curve["per_arm"], *limits, color=BLUE, alpha=0.12, linewidth=0)
        if curves["adjusted"].any():
            key["with prognostic adjustment"] = Line2D([], [], color=GREY, linestyle="--")
        panel.axhline(plan.design.power, color=GREY, linewidth=0.6, linestyle=":")
        panel.set(
            xlabel="People randomised to each arm", ylabel="Power", ylim=(0, 1), xlim=(0, curves["per_arm"].max())
        )
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.legend(key.values(), key, loc="lower right")

    return Plot.draw(
        "Power by the size of an arm. The band is the 95% interval of the first design.", paint, height=3.6
    )


def _course(plan: Plan, outcome: str) -> Plot:
    rows, years, slope = plan.follow_up, plan.design.years, _sized(plan)["slope"][0]
    step = max(years / 9, np.median(np.diff(rows.years)[np.diff(rows.person) == 0]))
    change = pl.col("values") - pl.col("values").filter(pl.col("years") == 0).mean().over("person")
    means = (
        pl.DataFrame(vars(rows))
        .with_columns(change=change, visit=(pl.col("years") / step).round())
        .filter(pl.col("years") > 0)
        .group_by("visit", "person")
        .mean()
        .group_by("visit")
        .agg(pl.mean("years", "change"), reach=Z_95 * pl.std("change") / pl.len().sqrt(), people=pl.len())
        .filter(pl.col("people") >= (pl.max("people") / 10).clip(_FEWEST_IN_A_MEAN))
    )

    def paint(axes: list[Axes]) -> None:
        (panel,) = axes
        panel.plot([0, years], [0, slope * years], color=BLUE, label="Placebo, as fitted")
        slowed = (1 - plan.design.slowing) * slope * years
        panel.plot([0, years], [0, slowed], "--", color=BLUE, label=f"{100 * plan.design.slowing:g}% slower")
        if means.height:
            panel.errorbar(means["years"], means["change"], means["reach"], fmt="ko", ms=4, lw=1, label="Observed")
        for time, people in means.select("years", "people").rows():
            panel.text(
                time, 1.02, f"{people:,}", transform=panel.get_xaxis_transform(), ha="center", size=8, color=GREY
            )
        panel.set(xlabel="Years from entry", ylabel=f"Change in {outcome}")
        panel.legend()

    caption = (
        "Mean change from entry with 95% intervals, among the people seen then, whose number stands at the top. The "
        "line also allows for those who were not seen."
    )
    return Plot.draw(caption, paint, height=3)


def _inputs(plan: Plan) -> Iterator[Table]:
    table = _sized(plan)
    table = table.with_columns(gain=pl.col("variance_left").filter("adjusted").first().over("population"))
    table = table.filter(~pl.col("adjusted"))
    yield Table(
        "Progression in each population",
        table.select(
            "population",
            (100 * pl.col("eligible")).round().alias("eligible, %"),
            pl.col("people").alias("people followed"),
            with_interval(table, "slope").alias("change a year"),
            pl.col("slope_sd").round_sig_figs(3).alias("SD of slopes"),
            pl.col("noise_sd").round_sig_figs(3).alias("SD of noise"),
            (100 - 100 * pl.col("gain")).round().alias("variance that adjustment removes, %"),
        ),
    )
    if plan.weights is not None:
        yield Table(
            "The prognostic score, to be fixed before the trial",
            pl.DataFrame(plan.weights).sort(pl.col("weight").abs(), descending=True).rename({"sd": "SD"}),
            folded=True,
            note="It is the sum of weight x (value - mean) / SD, with each ratio kept within 4, and 0 if unknown. "
            "The gain supposes that the trial measures these at screening.",
        )
