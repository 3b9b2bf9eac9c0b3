"""Where the person stands on the disease's timeline, against the cohort."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.etl.load import enrolled, load_cohort
from nigra.etl.select import visit_table
from nigra.etl.snapshot import Snapshot
from nigra.models.evaluation.questions import shuffled
from nigra.serving.registry import Registry, Version
from nigra.serving.report.drawing import by_cohort, small_panels
from nigra.serving.report.parts import Plot, with_interval
from nigra.serving.report.person.person import SINCE, Person, Reading, Section, cautions

_MOST_COMPARED, _FEWEST_COMPARED = 2000, 10
_LEAD = (
    "The time shift is how many years further along the disease's timeline this person is than the average of the "
    "model's people with the same covariates, in every diagnostic group. Latent time adds the years since baseline."
)


def section(person: Person) -> Section:
    reading = person.read_by("ltjmm")
    latest, others = reading.latest, _shifts(person.registry, person.snapshot, reading.version)
    others = others.filter(pl.col("participant_id") != person.id).filter(pl.len().over("cohort") >= _FEWEST_COMPARED)
    time, shift = (with_interval(reading.scores, name, 1)[-1] for name in ("latent_time", "time_shift"))
    headline = f"Latent time at the last visit: {time} years, from a time shift of {shift}."
    peers = others.filter(pl.col("cohort").eq_missing(person.facts["cohort"]))
    if (compared := peers if peers.height else others).height:
        who = f"others in the {peers['cohort'][0]} group" if peers["cohort"].count() else "other people"
        below = (compared["time_shift"] < latest["time_shift"]).sum()
        headline += f" That shift is above those of {below:,} of {compared.height:,} {who}."
    notes = [
        *reading.notes,
        f"It rests on {', '.join(latest['measures'].split())}.",
        *cautions(reading.scores["flags"][-1:]),
    ]
    return Section(headline, _LEAD, notes, [*_plot(reading, others)])


@lru_cache(maxsize=2)  # neither a snapshot nor a version ever changes
def _shifts(registry: Registry, snapshot: Snapshot, version: Version) -> pl.DataFrame:
    """The `participant_id`, `cohort` and last `time_shift` of the model's source."""
    bundle = registry.load(version)
    source, selection = bundle.card.source or "", bundle.card.selection
    ids = enrolled(snapshot, source)["participant_id"]
    if ids.is_empty():
        return pl.DataFrame(schema={"participant_id": pl.String, "cohort": pl.String, "time_shift": pl.Float64})
    visits = visit_table(
        load_cohort(snapshot, source, shuffled(ids).head(_MOST_COMPARED), selection.concepts), selection
    )
    shifts = visits.select("participant_id", "cohort", pl.DataFrame(bundle.predict(visits))["time_shift"])
    return shifts.drop_nulls("time_shift").unique("participant_id", keep="last", maintain_order=True)


def _plot(reading: Reading, others: pl.DataFrame) -> Iterator[Plot]:
    scores, latest = reading.scores, reading.latest

    def course(panel: Axes) -> None:
        ends = np.array([scores["years"][0] - 0.25, latest["years"] + 0.25])
        for _, colour, members in by_cohort(others):
            panel.plot(ends, ends + members["time_shift"].median(), color=colour, linewidth=1.2)
        panel.vlines(*scores.select("years", "latent_time_lower", "latent_time_upper"), color="black", linewidth=0.7)
        panel.plot(scores["years"], scores["latent_time"], "ko", markersize=4, label="this person")

    def against(panel: Axes) -> None:
        edges = np.histogram_bin_edges(others["time_shift"].to_numpy(), 24)
        for label, colour, members in by_cohort(others):
            counts = np.histogram(members["time_shift"].to_numpy(), edges)[0]
            panel.stairs(counts, edges, fill=True, color=colour, alpha=0.5, label=label)
        panel.axvspan(latest["time_shift_lower"], latest["time_shift_upper"], color="black", alpha=0.08, linewidth=0)
        panel.axvline(latest["time_shift"], color="black", label="this person")
        panel.set_xlabel("Time shift, years")

    titles, captions = {}, []
    if scores["years"].n_unique() > 1:
        titles["course"] = "Latent time, years"
        medians = ", against each group's median" if others.height else ""
        captions.append(f"Latent time as it was known at each visit, with 95% intervals{medians}.")
    if others.height:
        titles["against"] = f"People of {reading.bundle.card.source}"
        captions.append("The histogram has the others' time shifts, and this person's with its 95% interval.")
    if titles:
        painters = {"course": course, "against": against}
        yield small_panels(" ".join(captions), titles, lambda panel, name: painters[name](panel), SINCE)
