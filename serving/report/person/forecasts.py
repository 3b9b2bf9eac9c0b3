"""What each outcome is likely to measure in the years after the last visit."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.serving.report.drawing import small_panels
from nigra.serving.report.parts import BLUE, Table, decimals_for, interval_text
from nigra.serving.report.person.history import observations, plot_values
from nigra.serving.report.person.person import AHEAD, SINCE, Person, Section, cautions, in_years

_MOST_PANELS = 8
_LEADING = ("mds_updrs_total", "mds_updrs_3", "updrs_3")


def section(person: Person) -> Section:
    if person.has_died:
        raise UnsupportedDataError("A death is recorded, so nothing is forecast.")
    reading = person.read_by("forecaster", "ltjmm")
    at = reading.at(np.arange(2 * max(AHEAD) + 1) / 2)
    found = pl.DataFrame(reading.bundle.forecast(reading.visits, at, (0.25, 0.75)))
    if not found["median"].count():
        raise UnsupportedDataError(f"{reading.version} cannot forecast this person: {found['reason'][0]}.")
    courses = {name: rows for (name,), rows in found.group_by("outcome", maintain_order=True) if rows["median"].count()}
    used = reading.visits.unpivot(list(courses), index=["visit_id", "med_state"], variable_name="concept").drop_nulls(
        "value"
    )
    values = observations(person).join(used.filter(pl.col("value").is_not_null()), ["visit_id", "concept"], "semi")
    values = values.filter(pl.col("med_state").is_in(reading.bundle.card.selection.states).fill_null(True))
    counts = {name: values.filter(concept=name).height for name in courses}
    outcomes = sorted(courses, key=lambda name: (not counts[name], name not in _LEADING, -counts[name]))

    def paint(panel: Axes, outcome: str) -> None:
        rows = courses[outcome]
        for (lower, upper), alpha in ((("lower", "upper"), 0.13), (("quantile_0.25", "quantile_0.75"), 0.2)):
            panel.fill_between(rows["years"], rows[lower], rows[upper], color=BLUE, alpha=alpha, linewidth=0)
        panel.plot(rows["years"], rows["median"], color=BLUE)
        plot_values(panel, values.filter(concept=outcome), joined=False)

    titles = {name: person.label(name) for name in outcomes[:_MOST_PANELS] if counts[name]}
    rows = [_row(person, name, courses[name], values.filter(concept=name)) for name in outcomes]
    table = Table(
        "Forecasts from the last visit: the median, with the 95% interval of a new measurement", pl.DataFrame(rows)
    )
    notes = [*reading.notes, *cautions(found["flags"])]
    if not all(counts.values()):
        notes.append("An outcome that was never measured is forecast from the others, and is not drawn.")
    if person.facts["dbs_years"] is not None and not reading.bundle.card.selection.after_dbs:
        notes.append("Caution: exams after DBS are left out, so motor scores are forecast as if there were no DBS.")
    lead = "If the person goes on like similar people in the cohort."
    if set(outcomes) & set(reading.bundle.examined):
        lead += f" Motor scores are those of an {' or '.join(reading.bundle.card.selection.states)} exam.".replace(
            "off", "OFF"
        ).replace(" on ", " ON ")
    caption = "Measurements so far, then the forecast's median with its 50% and 95% bands."
    headline = f"Forecast of {rows[0]['outcome']} {in_years(AHEAD[1])}: {rows[0][in_years(AHEAD[1])]}."
    return Section(headline, lead, notes, [small_panels(caption, titles, paint, SINCE), table] if titles else [table])


def _row(person: Person, outcome: str, course: pl.DataFrame, values: pl.DataFrame) -> dict[str, str | float | None]:
    ahead = {in_years(years): course.select("median", "lower", "upper").row(2 * years) for years in AHEAD}
    decimals = decimals_for(*ahead[in_years(AHEAD[0])][1:])
    return {
        "outcome": person.label(outcome),
        "last value": f"{values['value'][-1]:z,.{decimals}f}" if values.height else None,
        "at year": round(values["years"][-1], 1) if values.height else None,
    } | {name: interval_text(*figures, decimals=decimals) for name, figures in ahead.items()}
