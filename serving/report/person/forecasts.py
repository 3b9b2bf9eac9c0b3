"""What each outcome is likely to measure in the years after the last visit."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.serving.report.drawing import small_panels
from nigra.serving.report.parts import BLUE, Plot, Table, decimals_for, interval_text
from nigra.serving.report.person.history import MOST_PANELS, STATES, plot_values, prominence
from nigra.serving.report.person.person import AHEAD, CAUTION, SINCE, Person, Reading, Section, cautions, in_years

_TIMES = [quarter / 4 for quarter in range(1, 4 * max(AHEAD) + 1)]


def section(person: Person) -> Section:
    if person.has_died:
        raise UnsupportedDataError("A death is recorded, so nothing is forecast.")
    reading = person.read_by("forecaster", "ltjmm")
    found = pl.DataFrame(reading.bundle.forecast(reading.visits, reading.at(_TIMES), (0.25, 0.75)))
    courses = {
        name: rows for (name,), rows in found.group_by("outcome", maintain_order=True) if not rows["median"].has_nulls()
    }
    if not courses:
        reason = found["reason"].drop_nulls()[0]
        raise UnsupportedDataError(f"{reading.version} cannot forecast this person: {reason}.")
    values = {name: _used(reading, name) for name in courses}
    outcomes = sorted(courses, key=lambda name: (values[name].is_empty(), prominence(person, name), -len(values[name])))

    def paint(panel: Axes, outcome: str) -> None:
        rows = courses[outcome]
        for lower, upper in (("lower", "upper"), ("quantile_0.25", "quantile_0.75")):
            panel.fill_between(rows["years"], rows[lower], rows[upper], color=BLUE, alpha=0.16, linewidth=0)
        panel.plot(rows["years"], rows["median"], color=BLUE)
        plot_values(panel, values[outcome], joined=False)

    titles = {name: person.label(name) for name in outcomes[:MOST_PANELS] if values[name].height}
    caption = "Measurements so far, then the forecast's median with its 50% and 95% bands."
    exhibits: list[Plot | Table] = [small_panels(caption, titles, paint, SINCE)] if titles else []
    rows = [_row(person, name, courses[name], values[name]) for name in outcomes]
    caption = "Forecasts from the last visit: the median, with the 95% interval of a new measurement"
    exhibits.append(Table(caption, pl.DataFrame(rows)))

    selection, examined = reading.bundle.card.selection, set(outcomes) & set(reading.bundle.examined)
    notes = [*reading.notes, *cautions(found["flags"])]
    notes += [f"There is no forecast where {reason}." for reason in found["reason"].drop_nulls().unique().sort()]
    if any(each.is_empty() for each in values.values()):
        notes.append("An outcome with no last value is forecast from the others alone, and is not drawn.")
    if examined and person.facts["dbs_years"] is not None and not selection.after_dbs:
        notes.append(f"{CAUTION} exams after DBS are left out, so motor scores are forecast as if without DBS.")
    states = " or ".join(STATES[state][0] for state in selection.states)
    lead = "If the person goes on like similar people in the cohort." + f" Motor scores are {states}." * bool(examined)
    when = in_years(AHEAD[1])
    headline = f"Forecast of {rows[0]['outcome']}{f', {states},' * (outcomes[0] in examined)} {when}: {rows[0][when]}."
    return Section(headline, lead, notes, exhibits)


def _used(reading: Reading, outcome: str) -> pl.DataFrame:
    """The values that the model read."""
    state = pl.when(outcome in reading.bundle.examined).then("med_state")
    return reading.visits.select("years", state, value=outcome).drop_nulls("value")


def _row(person: Person, outcome: str, course: pl.DataFrame, values: pl.DataFrame) -> dict[str, str | float | None]:
    ahead = {in_years(years): course.select("median", "lower", "upper").row(_TIMES.index(years)) for years in AHEAD}
    decimals = decimals_for(*ahead[in_years(AHEAD[0])][1:])
    return {
        "outcome": person.label(outcome),
        "last value": np.format_float_positional(values["value"][-1], 4, fractional=False, trim="-")
        if values.height
        else None,
        "at year": round(values["years"][-1], 1) if values.height else None,
    } | {name: interval_text(median, lower, upper, decimals) for name, (median, lower, upper) in ahead.items()}
