"""How people move through the states."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.ticker import MaxNLocator

from nigra.models.hmm import analysis, survival
from nigra.serving.report.hmm.staged import FEWEST_PEOPLE, Staged
from nigra.serving.report.parts import GREY, Plot, Table

_RAREST = 0.01  # of the moves that are drawn
_HORIZON = 5  # years
_SINCE = "Years since the first visit"


def moves(staged: Staged) -> Iterator[Plot]:
    chances = analysis.transitions(staged.model, staged.model.step_years)
    least = min(_RAREST, _RAREST * staged.model.step_years / 0.25)
    drawn = chances.filter((pl.col("probability") >= least) | (pl.col("state") == pl.col("next_state")))

    def paint(axes: list[Axes]) -> None:
        (panel,) = axes
        largest = chances.filter(pl.col("state") < pl.col("next_state"))["probability"].to_numpy().max()
        for start, end, chance in drawn.iter_rows():
            if start == end:
                panel.annotate(start, (start, 0), ha="center", va="center", weight="bold", size=11)
                panel.plot(start, 0, "o", ms=28, mfc="white", mec=staged.colours[start], mew=4)
                continue
            # Skips arch over and under in turn, so that they rarely cross.
            bend = 0 if end == start + 1 else 0.3 * (-1) ** start
            arrow = FancyArrowPatch((start, 0), (end, 0), arrowstyle="-|>", mutation_scale=11, shrinkA=17, shrinkB=17)
            arrow.set(connectionstyle=f"arc3,rad={bend}", color=GREY, linewidth=0.6 + 2.4 * chance / largest)
            panel.add_patch(arrow)
            place = (start + end) / 2, -bend * (end - start) / 2 if bend else 0.13
            backing = {"fc": "white", "ec": "none", "pad": 0.5}
            panel.annotate(f"{100 * chance:.2g}%", place, ha="center", va="center", bbox=backing)
        reach = 0.3 + 0.15 * drawn.select(pl.col("next_state") - pl.col("state")).max().item()
        panel.set(xlim=(0.5, len(staged.states) + 0.5), ylim=(-reach, reach), aspect="equal")
        panel.set_axis_off()

    caption = (
        f"The chance of each move in one step of {12 * staged.model.step_years:.2g} months. Moves under "
        f"{100 * least:.2g}% are left out, and everyone else stays."
    )
    if len(staged.states) > 1:
        yield Plot.draw(caption, paint, height=1.8)


def paths(staged: Staged) -> Iterator[Plot]:
    shares, lines = analysis.state_shares(staged.visits), analysis.timelines(staged.visits)
    shares = shares.filter((pl.col("people") >= FEWEST_PEOPLE) | (pl.col("year") == 0))

    def paint(axes: list[Axes]) -> None:
        cohort, people = axes
        years = shares.unique("year", maintain_order=True)
        below = np.zeros(len(years))
        for state, colour in staged.colours.items():
            share = 100 * shares.filter(state=state)["share"].to_numpy()
            cohort.bar(years["year"], share, bottom=below, color=colour)
            below += share
        for year, count in years.select("year", "people").iter_rows():
            cohort.text(year, 101, count, ha="center", size=7, color=GREY, rotation=90 * (len(years) > 10))
        cohort.set(title="States by year", xlabel=_SINCE, ylabel="People, %", ylim=(0, 107))
        cohort.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        colours = [staged.colours[state] for state in lines["state"]]
        until = lines.select(pl.col("years").shift(-1).over("person").fill_null(pl.col("years"))).to_series()
        people.hlines(lines["person"], lines["years"], until, colors=colours, lw=2.5)
        people.scatter(lines["years"], lines["person"], c=colours, s=14, zorder=3, lw=0)
        people.set(title=f"Timelines of {lines['person'].n_unique()} people", xlabel=_SINCE, yticks=[])
        keys = [Patch(color=colour, label=str(state)) for state, colour in staged.colours.items()]
        people.legend(handles=keys, title="State", loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)

    caption = (
        "Left: the states of the people still seen, whose number stands above each bar. Right: people evenly spread "
        "from the mildest start to the most advanced, with a dot for each visit."
    )
    yield Plot.draw(caption, paint, 2, height=3.8)


def terminal(staged: Staged) -> Iterator[Plot | Table]:
    # In hindsight, a starting state would already know how the person fared.
    start = staged.scored.visits.select("visit_id", as_of="state")
    is_first = pl.col("years") == pl.col("years").min().over("participant_id")
    visits = staged.visits.join(start, "visit_id").with_columns(
        state=pl.when(is_first).then("as_of").otherwise("state")
    )
    last = staged.states[-1]
    times, curves = survival.terminal_times(visits, last, _HORIZON), survival.terminal_curves(visits, last)
    drawn = times.filter(pl.col("people") >= FEWEST_PEOPLE)

    def paint(axes: list[Axes]) -> None:
        (panel,) = axes
        for state, people in drawn.select("start", "people").iter_rows():
            curve, colour = curves.filter(start=state), staged.colours[state]
            years, share = np.r_[0, curve["years"]], 100 * np.r_[1, curve["share"]]
            panel.step(years, share, where="post", color=colour, lw=1.8, label=f"{state} ({people} people)")
            lower, upper = (100 * curve[name].to_numpy() for name in ("lower", "upper"))
            panel.fill_between(curve["years"], lower, upper, step="post", color=colour, alpha=0.08, lw=0)
        panel.set(xlabel=_SINCE, ylabel=f"Not yet in state {last}, %", ylim=(0, 102), xlim=(0, None))
        panel.legend(title="Starting state", loc="center left", bbox_to_anchor=(1, 0.5))

    if drawn.height:
        caption = (
            f"Kaplan-Meier time to state {last}, with 95% bands, by the state as of the first visit. People are "
            f"censored at their last visit, even by death. Starts of under {FEWEST_PEOPLE} people are not drawn."
        )
        yield Plot.draw(caption, paint)
    if times.height:
        median, lower, upper = (
            pl.col(name).round(1).cast(pl.String).fill_null("not reached") for name in ("median", "lower", "upper")
        )
        table = times.select(
            pl.col("start").alias("starting state"),
            "people",
            "arrived",
            median.alias("median years"),
            pl.when(pl.col("lower").is_not_null()).then(pl.format("{} to {}", lower, upper)).alias("95% interval"),
            (100 * pl.col("share_by_horizon")).round().alias(f"arrived by year {_HORIZON}, %"),
        )
        yield Table(f"Time to state {last}", table)
