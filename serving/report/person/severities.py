"""Tremor and non-tremor severity, and the doses that similar patients were given."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.serving.families import PUBLISHED
from nigra.serving.report.drawing import DIMENSIONS, small_panels
from nigra.serving.report.parts import BLUE, with_interval
from nigra.serving.report.person.person import AHEAD, SINCE, Person, Section, cautions

_LEAD = "From the items of a motor exam, in SDs of new, untreated patients, whose average is 0."


def section(person: Person) -> Section:
    reading = person.read_by("irt-led", PUBLISHED)
    latest, exams = reading.latest, reading.scores.filter(pl.col("exam_years") == pl.col("years"))
    rated = {name: style for name, style in DIMENSIONS.items() if latest[f"{name}_severity"] is not None}
    figures = [
        f"{title.lower()} {with_interval(reading.scores, f'{name}_severity', 1)[-1]}"
        for name, (title, _) in rated.items()
    ]
    headline = f"Severity at the exam of year {latest['exam_years']:z.1f}: {' and '.join(figures)}."
    doses = pl.DataFrame(reading.bundle.forecast(reading.visits, reading.at(np.linspace(0, max(AHEAD), 11))))
    doses = doses.clear() if person.has_died else doses
    notes = [*reading.notes, *cautions(reading.scores["flags"][-1:], doses["flags"])]
    notes += [f"There is no forecast of the dose, as {reason}." for reason in doses["reason"].drop_nulls().unique()]
    doses = doses.drop_nulls("median")

    def severity(panel: Axes) -> None:
        for shift, (name, (title, colour)) in zip((-0.02, 0.02), rated.items(), strict=False):
            years, score = exams["years"] + shift, f"{name}_severity"
            panel.vlines(years, exams[f"{score}_lower"], exams[f"{score}_upper"], color=colour, linewidth=0.8)
            panel.plot(years, exams[score], "o-", color=colour, markersize=4, linewidth=0.9, label=title)
        panel.update_datalim([(exams["years"][0] - 0.5, -1), (exams["years"][-1] + 0.5, 1)])

    def dose(panel: Axes) -> None:
        panel.fill_between(doses["years"], doses["lower"], doses["upper"], color=BLUE, alpha=0.15, linewidth=0)
        panel.plot(doses["years"], doses["median"], color=BLUE)
        panel.plot(reading.visits["years"], reading.visits["ledd"], "k.", label="dose given", clip_on=False)
        panel.set_ylim(0)

    titles = {"severity": "Severity"} | ({"dose": "LEDD, mg"} if doses.height else {})
    caption = "Severity at each exam, with 95% intervals."
    if doses.height:
        caption += (
            " Right: the dose that similar patients tend to be given, with its 95% band. It describes prescribing, "
            "and is not advice."
        )
    plot = small_panels(caption, titles, lambda panel, name: (dose if name == "dose" else severity)(panel), SINCE)
    return Section(headline, _LEAD, notes, [plot])
