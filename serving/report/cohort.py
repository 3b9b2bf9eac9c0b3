"""Who is in the warehouse: the table that a paper opens with, follow-up, and the steps of selection."""

from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.etl.load import mappings
from nigra.etl.snapshot import Snapshot
from nigra.models.frames import Floats
from nigra.schemas.mapping import Mapping
from nigra.schemas.vocabulary import COHORTS
from nigra.serving.report.drawing import by_cohort, small_panels
from nigra.serving.report.parts import Chapter, Plot, Table, decimals_for

_PEOPLE = """
    SELECT participant_id, source, cohort, held_out, sex = 'female' AS female, baseline_age, education_years,
        -diagnosis_years AS since_diagnosis, visits, followed, treated
    FROM participants JOIN holdout USING (participant_id)
    JOIN (
        SELECT participant_id, count(*) AS visits, max(years) - min(years) AS followed,
            arg_min_null(coalesce(ledd, nullif(ledd_known, 0)) > 0, abs(years)) AS treated
        FROM visits GROUP BY ALL) USING (participant_id)
    WHERE enrolled IS NOT false ORDER BY source, participant_id"""
_AT_BASELINE = """
    SELECT participant_id, concept, med_state, min(value) AS value
    FROM observations JOIN visits USING (visit_id, participant_id) JOIN participants USING (participant_id)
    WHERE source = ? AND years = 0 AND value IS NOT NULL AND concept IN (SELECT unnest(?::VARCHAR[])) GROUP BY ALL"""
_SELECTION = """
    WITH seen AS (SELECT participant_id FROM visits),
    untreated AS (SELECT participant_id FROM observations WHERE med_state = 'untreated'),
    people AS (
        SELECT source, enrolled IS NOT false AS is_enrolled, participant_id IN (FROM seen) AS is_seen,
            NOT held_out AS is_free,
            cohort = 'patient' AS is_patient, participant_id IN (FROM untreated) AS has_untreated_exam,
            treatment_start_years IS NOT NULL AS has_start
        FROM participants JOIN holdout USING (participant_id))
    SELECT source, count(*) AS "in the files", {steps} FROM people GROUP BY source ORDER BY source"""
_STEPS = {
    "enrolled": "is_enrolled",
    "with a visit": "is_seen",
    "not held out": "is_free",
    "patients": "is_patient",
    "with an untreated exam": "has_untreated_exam",
    "and a known start of treatment": "has_start",
}
_SCALES = "mds_updrs_total mds_updrs_3 updrs_3 hoehn_yahr schwab_england moca gds upsit sbr_striatum".split()
_MOST_SCALES = 12
_STATES = {"untreated": ", untreated", "off": ", OFF", "on": ", ON", "unknown": ", state unknown", None: ""}
_NOTE = (
    "Measures are mean (SD), and follow-up is median (quartiles). Where some people lack a value, the number who have "
    "one follows in square brackets."
)


def chapter(snapshot: Snapshot) -> tuple[Chapter, str]:
    """With its sentence for the summary."""
    people, known = snapshot.query(_PEOPLE), mappings(snapshot)
    sources = dict(sorted(people.partition_by("source", as_dict=True).items(), key=lambda each: -each[1].height))
    exhibits: list[Plot | Table] = [
        Table(f"The people of {name} at baseline", _described(snapshot, known[name], rows), note=_NOTE)
        for (name,), rows in sources.items()
    ]
    exhibits += _followed({name: rows for (name,), rows in sources.items() if rows["followed"].max()})
    tests = accumulate(_STEPS.values(), lambda before, test: f"{before} AND {test}")
    steps = ", ".join(f'count(*) FILTER ({test}) AS "{name}"' for name, test in zip(_STEPS, tests, strict=True))
    exhibits.append(
        Table("How many people each step of selection keeps", snapshot.query(_SELECTION.format(steps=steps)))
    )
    sentence = f"The warehouse holds {people.height:,} enrolled people with {people['visits'].sum():,} visits"
    if sources:
        sentence += f" ({', '.join(f'{name} {rows.height:,}' for (name,), rows in sources.items())})"
        sentence += f", followed for a median of {np.median(people['followed']):.1f} years"
    lead = "Enrolled people with at least one visit, by source and diagnostic group."
    return Chapter("The cohort", lead, [], exhibits), f"{sentence}."


def _described(snapshot: Snapshot, mapping: Mapping, people: pl.DataFrame) -> pl.DataFrame:
    own = [name for name, concept in mapping.concepts.items() if concept.worse]
    scales = [name for name in dict.fromkeys([*_SCALES, *own]) if name in mapping.dictionary]
    values = snapshot.query(_AT_BASELINE, [mapping.source, scales])
    rows = {
        "Held out": (_share, people["held_out"]),
        "Female": (_share, people["female"]),
        "Age, years": (_mean, people["baseline_age"]),
        "Education, years": (_mean, people["education_years"]),
        "Years since diagnosis": (_mean, people["since_diagnosis"].set(people["since_diagnosis"] < 0, None)),
        "On treatment": (_share, people["treated"]),
    }
    for name in [name for name in scales if name in values["concept"]][:_MOST_SCALES]:
        for state, words in _STATES.items():
            theirs = values.filter(pl.col("med_state").eq_missing(state), concept=name)
            column = people.join(theirs, "participant_id", "left", maintain_order="left")["value"]
            rows[(mapping.dictionary[name].description or name) + words] = (_mean, column)
    rows |= {"Visits": (_median, people["visits"]), "Years followed": (_median, people["followed"])}
    rows = {title: row for title, row in rows.items() if row[1].count()}
    table = {" ": ["People", *rows]}
    for group in (*COHORTS, None):
        if (members := people["cohort"].eq_missing(group)).any():
            cells = (_cell(describe, column.filter(members), column) for describe, column in rows.values())
            title = "SWEDD" if group == "swedd" else group or ("everyone" if members.all() else "not recorded")
            table[title] = [f"{members.sum():,}", *cells]
    return pl.DataFrame(table)


def _cell(describe: Callable[[Floats, int], str], values: pl.Series, whole: pl.Series) -> str:
    """The precision follows the `whole` row's spread, so that its cells agree."""
    if not values.count():
        return ""
    decimals = max(decimals_for(0, whole.drop_nulls().cast(pl.Float64).to_numpy().std() or 1), 1)
    text = describe(values.drop_nulls().cast(pl.Float64).to_numpy(), decimals)
    return f"{text} [{values.count():,}]" if values.has_nulls() else text


def _share(values: Floats, _: int) -> str:
    return f"{values.sum():,.0f} ({values.mean():.0%})"


def _mean(values: Floats, decimals: int) -> str:
    return f"{values.mean():z,.{decimals}f}" + (f" ({values.std(ddof=1):,.{decimals}f})" if len(values) > 1 else "")


def _median(values: Floats, _: int) -> str:
    return "{1:g} ({0:g} to {2:g})".format(*np.percentile(values, [25, 50, 75]).round(1))


def _followed(sources: dict[str, pl.DataFrame]) -> Iterator[Plot]:
    def paint(panel: Axes, source: str) -> None:
        for label, colour, members in by_cohort(
            sources[source].with_columns(pl.col("cohort").replace("swedd", "other"))
        ):
            years = np.sort(members["followed"].to_numpy())
            panel.step(np.append(0, years), np.arange(len(years), -1, -1), where="post", color=colour, label=label)
        panel.set_ylim(0)

    if sources:
        caption = "The number of people who were still followed. SWEDD counts as other."
        yield small_panels(caption, {name: name for name in sources}, paint, "Years since the first visit")
