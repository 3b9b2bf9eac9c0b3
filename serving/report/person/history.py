"""What was measured, with each medication state apart."""

import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.serving.report.drawing import small_panels
from nigra.serving.report.parts import BLUE, GREEN, GREY, ORANGE, Plot, Table
from nigra.serving.report.person.person import SINCE, Person, Section

STATES = {  # name, colour and marker
    "untreated": ("untreated", GREEN, "s"),
    "off": ("OFF", BLUE, "o"),
    "on": ("ON", ORANGE, "^"),
    "unknown": ("state unknown", GREY, "x"),
    None: ("", "black", "."),
}
_FIRST = "mds_updrs_total mds_updrs_3 updrs_3 mds_updrs_2 tremor pigd hoehn_yahr moca schwab_england".split()
_EVENTS = {"treatment began": ("treatment_start_years", ":"), "DBS": ("dbs_years", "--")}
MOST_PANELS = 8


def introduction(person: Person) -> str:
    facts, visits = person.facts, person.visits
    who = [
        f"Group: {facts['cohort'] or 'not recorded'}",
        facts["sex"],
        None if facts["baseline_age"] is None else f"aged {facts['baseline_age']:.0f} at baseline",
        f"from {facts['source']}",
        "not enrolled" if facts["enrolled"] is False else None,
    ]
    seen = (
        ["No visit is recorded.", "One visit."][visits.height]
        if visits.height < 2
        else (f"{visits.height} visits, the last {_when(person.last_years)}.")
    )
    events = {"Diagnosed": "diagnosis_years", "Treatment began": "treatment_start_years", "DBS": "dbs_years"}
    dated = [f"{event} {_when(facts[name])}." for event, name in events.items() if facts[name] is not None]
    return " ".join([f"{', '.join(filter(None, who))}.", seen, *dated, *["A death is recorded."] * person.has_died])


def _when(years: float) -> str:
    return f"{abs(years):.1f} years {'after' if years > 0 else 'before'} baseline" if round(years, 1) else "at baseline"


def section(person: Person) -> Section:
    values = observations(person)
    dictionary, present = person.cohort.mapping.dictionary, set(values["concept"])
    measured = sorted(filter(present.__contains__, dictionary), key=lambda name: prominence(person, name))
    if not (
        scales := [name for name in measured if dictionary[name].worse or not dictionary[name].sitting] or measured
    ):
        raise UnsupportedDataError("Nothing was measured at this person's visits.")
    lead = "Exams that are untreated, OFF and ON medication are kept apart, and never averaged."
    if repeated := [name for name in scales if values.filter(concept=name)["years"].n_unique() > 1]:
        everything = Table("Every scale and marker", _latest(person, values, scales), folded=True)
        plot = _plot(person, values, repeated[:MOST_PANELS])
        return Section(None, lead, [], [plot, _by_visit(person, values, repeated[0]), everything])
    parts = {"The main measures": scales[:MOST_PANELS], "Other scales and markers": scales[MOST_PANELS:]}
    tables: list[Plot | Table] = [
        Table(caption, _latest(person, values, names).drop("first", "times measured"), folded=bool(number))
        for number, (caption, names) in enumerate(parts.items())
        if names
    ]
    return Section(None, lead, [], tables)


def prominence(person: Person, concept: str) -> tuple[int, bool]:
    """A key that puts the usual scales first, then whatever else is known to worsen."""
    known = person.cohort.mapping.dictionary.get(concept)
    return _FIRST.index(concept) if concept in _FIRST else len(_FIRST), not (known and known.worse)


def _plot(person: Person, values: pl.DataFrame, concepts: list[str]) -> Plot:
    events = {
        event: (person.facts[name], style)
        for event, (name, style) in _EVENTS.items()
        if person.facts[name] is not None and person.facts[name] >= person.visits["years"][0]
    }

    def paint(panel: Axes, name: str) -> None:
        concept = person.cohort.mapping.dictionary[name]
        if name in _FIRST and concept.maximum:  # the scale's healthy end, so that noise does not fill the panel
            shares = (0.75, 1) if concept.worse == "lower" else (0, 0.25)
            panel.update_datalim([(person.last_years, share * concept.maximum) for share in shares])
        plot_values(panel, values.filter(concept=name))
        for event, (years, style) in events.items():
            panel.axvline(years, color=GREY, linewidth=0.8, linestyle=style, label=event)

    return small_panels("The main measures.", {name: person.label(name) for name in concepts}, paint, SINCE)


def observations(person: Person) -> pl.DataFrame:
    times = person.visits.select("visit_id", "years")
    return person.cohort.observed().drop_nulls("value").join(times, "visit_id").sort("years", "visit_id")


def plot_values(panel: Axes, values: pl.DataFrame, *, joined: bool = True) -> None:
    for state, (name, colour, marker) in STATES.items():
        if (rows := values.filter(pl.col("med_state").eq_missing(state))).height:
            style = marker + "-" * joined
            panel.plot(rows["years"], rows["value"], style, color=colour, ms=5 - bool(state) * 1.5, lw=0.9, label=name)


def _by_visit(person: Person, values: pl.DataFrame, concept: str) -> Table:
    table = person.visits.select(
        "visit_id",
        pl.col("label").alias("visit"),
        pl.col("years").round(2),
        pl.col("age").round(1),
        pl.col("ledd").round().alias("LEDD, mg"),
    )
    for state, (name, _, _) in STATES.items():
        rows = values.filter(pl.col("med_state").eq_missing(state), concept=concept)
        table = table.join(
            rows.select("visit_id", pl.col("value").alias(name or "value")), "visit_id", "left", maintain_order="left"
        )
    table = table.select(column for column in table.drop("visit_id") if column.count())
    return Table(f"{person.label(concept)} at each visit", table, folded=True, note="An empty cell is unknown.")


def _latest(person: Person, values: pl.DataFrame, scales: list[str]) -> pl.DataFrame:
    names = {state: name for state, (name, _, _) in STATES.items() if state}
    table = (
        values.filter(pl.col("concept").is_in(scales))
        .group_by("concept", "med_state")
        .agg(first=pl.first("value"), latest=pl.last("value"), at_year=pl.last("years").round(1), times=pl.len())
    )
    table = table.sort(pl.col("concept").cast(pl.Enum(scales)), pl.col("med_state").cast(pl.Enum(list(names))))
    return table.select(
        pl.Series("measure", [person.label(name) for name in table["concept"]]),
        pl.col("med_state").replace(names).alias("state"),
        pl.col("first", "latest").map_elements(_number, pl.String),
        "at_year",
        pl.col("times").alias("times measured"),
    )


def _number(value: float) -> str:
    return f"{value:z,.0f}" if abs(value) >= 100 else f"{value:z.3g}"
