"""Courses of severity and the order in which the outcomes worsen: the paper's Figures 5 to 9."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes

from nigra.models.ltjmm import trajectories
from nigra.models.ltjmm.model import LTJMM
from nigra.serving.report.drawing import MOST_LABELLED, cohort_key, heat_map, per_outcome, profiles, some_people
from nigra.serving.report.parts import GREY, Plot

FEW, MANY = 10, 200  # people in a figure; more would be a blot
COLOURS = [colormaps["tab10"](number) for number in range(10)]
LIMITS = (-0.03, 1.03)
YEARS = np.arange(-10.0, 41)


def exhibits(model: LTJMM, visits: pl.DataFrame) -> Iterator[Plot]:
    people = visits.group_by("participant_id", maintain_order=True).agg(
        pl.col("cohort", *dict.fromkeys(["baseline_age", *model.covariates])).sort_by("years").first(),
        pl.col("time_shift").sort_by("years").last(),
    )
    advancing = [name for name in model.covariates if name == "age"]
    yield from _people(model, some_people(visits, MANY), people)
    yield from _population(model, people, advancing)
    if len(model.outcomes) > 1:
        caption = (
            "The order in which people's own lines pass a severity of 0.5, as shares of people. A line that does not "
            "rise comes first if it starts above 0.5, and otherwise last."
        )
        yield _orders(caption, {"": pl.DataFrame(trajectories.personal_order(model, visits, advancing))})


def _people(model: LTJMM, visits: pl.DataFrame, people: pl.DataFrame) -> Iterator[Plot]:
    by_age = people["baseline_age"].null_count() == 0
    labels = ("Age" if by_age else "Years from baseline", "Severity")
    fitted = pl.DataFrame(trajectories.fitted_severity(model, visits))
    fitted = fitted.join(people.select("participant_id", "cohort", "baseline_age"), "participant_id")
    fitted = fitted.with_columns(x=pl.col("years") + (pl.col("baseline_age") if by_age else 0)).sort("x")
    few = some_people(fitted, FEW).sort("participant_id", "x").partition_by("participant_id")

    def paint_few(panel: Axes, outcome: str) -> None:
        for colour, person in zip(COLOURS, few, strict=False):
            rows = person.filter(outcome=outcome)
            panel.plot(rows["x"], rows["observed"], ".", color=colour, markersize=3, alpha=0.7)
            panel.plot(rows["x"], rows["predicted"], "-" if rows["x"].n_unique() > 1 else "_", color=colour)
        panel.set_ylim(LIMITS)

    def paint_many(column: str, panel: Axes, outcome: str) -> None:
        profiles(panel, fitted.filter(outcome=outcome), "x", column, 0.5)
        panel.set_ylim(LIMITS)

    caption = f"Observed (dots) and predicted (lines) severity of {len(few)} people taken at random, a colour each."
    yield per_outcome(caption, model.outcomes, paint_few, labels, {})
    count = fitted["participant_id"].n_unique()
    for column, caption in {
        "observed": f"The observed severity of {count} people taken at random.",
        "predicted": "The predicted severity of the same people, each from all of their visits.",
    }.items():
        yield per_outcome(caption, model.outcomes, partial(paint_many, column), labels, cohort_key(fitted))


def _population(model: LTJMM, people: pl.DataFrame, advancing: list[str]) -> Iterator[Plot]:
    """As in the paper, the curves are anchored at the mean age and the controls' median time shift."""
    controls = people.filter(cohort="control")
    shift = float(np.median((controls if controls.height else people)["time_shift"].to_numpy()))
    typical = {name: float(people[name].to_numpy().mean()) for name in model.covariates}
    sexes = {"": typical}
    if "female" in typical:
        sexes = {"Female": typical | {"female": 1.0}, "Male": typical | {"female": 0.0}}
    age = people.select(pl.col("baseline_age").mean()).item()
    orders = {
        sex: pl.DataFrame(trajectories.population_order(model, each, shift, advancing)) for sex, each in sexes.items()
    }
    styles = {name: (COLOURS[k % 10], "-" if k < 10 else "--") for k, name in enumerate(model.outcomes)}

    def paint(axes: list[Axes]) -> None:
        for panel, (sex, covariates) in zip(axes, sexes.items(), strict=True):
            curves = pl.DataFrame(trajectories.population_curves(model, covariates, YEARS, shift, advancing))
            for name in orders[sex]["outcome"].unique(maintain_order=True):
                curve, (colour, line), x = curves.filter(outcome=name), styles[name], YEARS + (age or 0)
                panel.plot(x, curve["estimate"], line, color=colour, label=name)
                panel.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=0.1, linewidth=0)
            panel.axhline(0.5, color=GREY, linewidth=0.6, linestyle=":")
            panel.set(title=sex, xlabel="Age" if age else "Years from baseline", ylabel="Severity", ylim=LIMITS)
            panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, labelspacing=0.3)

    caption = (
        f"Long-term curves with 95% intervals, for a person of average covariates whose time shift is the median "
        f"{'control' if controls.height else 'person'}'s ({shift:z.1f} years){f' at age {age:.0f}' if age else ''}. "
        f"The key lists the outcomes as they pass 0.5. The curves reach far beyond anyone's follow-up."
    )
    yield Plot.draw(caption, paint, len(sexes), 1, 2.8 if len(model.outcomes) <= MOST_LABELLED else 3.6)
    if len(model.outcomes) > 1:
        yield _orders("The order in which those curves pass 0.5, as shares of the posterior's draws.", orders)


def _orders(caption: str, orders: dict[str, pl.DataFrame]) -> Plot:
    """Positional variance diagrams."""
    count = next(iter(orders.values()))["position"].n_unique()

    def paint(axes: list[Axes]) -> None:
        for panel, (title, order) in zip(axes, orders.items(), strict=True):
            shares = order["share"].to_numpy().reshape(count, count)
            heat_map(panel, shares, order["outcome"].unique(maintain_order=True).to_list(), signed=False)
            panel.set_xticks(range(count), map(str, range(1, count + 1)))
            panel.set(title=title, xlabel="Position")

    return Plot.draw(caption, paint, len(orders), 2 if count <= MOST_LABELLED else 1, 0.9 + 0.23 * count)
