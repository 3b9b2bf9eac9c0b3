"""What was measured, with each medication state apart."""

import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.serving.report.drawing import small_panels
from nigra.serving.report.parts import BLUE, GREEN, GREY, ORANGE, Table
from nigra.serving.report.person.person import SINCE, Person, Section

STATES = {  # name, colour and marker
    "untreated": ("untreated", GREEN, "s"),
    "off": ("OFF", BLUE, "o"),
    "on": ("ON", ORANGE, "^"),
    "unknown": ("state unknown", GREY, "x"),
    None: ("", "black", "."),
}
_FIRST = "mds_updrs_total mds_updrs_3 updrs_3 mds_updrs_2 tremor pigd hoehn_yahr moca schwab_england".split()
_MOST_PANELS = 8


def introduction(person: Person) -> str:
    facts, visits = person.facts, person.visits
    who = [
        f"Group: {facts['cohort'] or 'not recorded'}",
        facts["sex"],
        facts["baseline_age"] is not None and f"aged {facts['baseline_age']:.0f} at baseline",
        f"from {facts['source']}",
        facts["enrolled"] is False and "not enrolled",
    ]
    seen = "No visit is recorded."
    if visits.height:
        seen = "One visit, at" if visits.height == 1 else f"{visits.height} visits, the last at"
        seen += f" year {person.last_years:z.1f}."
    events = {"Diagnosed": "diagnosis_years", "Treatment began": "treatment_start_years", "DBS": "dbs_years"}
    dated = [f"{event} at year {facts[name]:z.1f}." for event, name in events.items() if facts[name] is not None]
    return " ".join([f"{', '.join(filter(None, who))}.", seen, *dated, *["A death is recorded."] * person.has_died])


def section(person: Person) -> Section:
    values = observations(person)
    dictionary, present = person.cohort.mapping.dictionary, set(values["concept"])
    scales = [
        name for name in dictionary if name in present and (dictionary[name].worse or not dictionary[name].sitting)
    ]
    if not (scales := scales or [name for name in dictionary if name in present]):
        raise UnsupportedDataError("Nothing was measured at this person's visits.")
    scales.sort(key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), not dictionary[name].worse))
    values = values.filter(pl.col("concept").is_in(scales))
    latest = _latest(person, values, scales)
    lead = "Exams that are untreated, OFF and ON medication are kept apart, and never averaged."
    repeated = [name for name in scales if values.filter(concept=name)["years"].n_unique() > 1][:_MOST_PANELS]
    if not repeated:
        return Section(None, lead, [], [Table("Every scale and marker", latest.drop("first", "times measured"))])

    def paint(panel: Axes, concept: str) -> None:
        plot_values(panel, values.filter(concept=concept))
        for event, style in (("treatment_start_years", ":"), ("dbs_years", "--")):
            if person.facts[event] is not None and person.facts[event] >= person.visits["years"][0]:
                panel.axvline(person.facts[event], color=GREY, linewidth=0.8, linestyle=style)

    marks = {"A dotted line is the start of treatment.": "treatment_start_years", "A dashed one is DBS.": "dbs_years"}
    caption = " ".join(
        ["The main measures.", *(text for text, name in marks.items() if person.facts[name] is not None)]
    )
    plot = small_panels(caption, {name: person.label(name) for name in repeated}, paint, SINCE)
    tables = _by_visit(person, values, repeated[0]), Table("Every scale and marker", latest, folded=True)
    return Section(None, lead, [], [plot, *tables])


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
    table = values.group_by("concept", "med_state").agg(
        first=pl.first("value"), latest=pl.last("value"), at_year=pl.last("years").round(1), times=pl.len()
    )
    table = table.sort(pl.col("concept").cast(pl.Enum(scales)), pl.col("med_state").cast(pl.Enum(list(names))))
    return table.select(
        pl.Series("measure", [person.label(name) for name in table["concept"]]),
        pl.col("med_state").replace(names).alias("state"),
        pl.col("first", "latest").map_elements("{:z,.4g}".format, pl.String),
        "at_year",
        pl.col("times").alias("times measured"),
    )
