"""The report's account of the data."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes

from nigra.etl.load import mappings
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.report.parts import Chapter, Plot, Table

_PEOPLE = """
    SELECT source, coalesce(cohort, 'not recorded') AS cohort, count(*) AS people,
        count(*) FILTER (held_out) AS held_out, round(100 * avg((sex = 'female')::INT))::INT AS "female, %",
        round(avg(baseline_age), 1) AS mean_age, sum(visits)::BIGINT AS visits,
        round(median(follow_up), 1) AS median_years_followed
    FROM participants JOIN holdout USING (participant_id)
    JOIN (SELECT participant_id, count(*) AS visits, max(years) AS follow_up FROM visits GROUP BY ALL)
        USING (participant_id)
    WHERE enrolled IS NOT false GROUP BY ALL ORDER BY source, people DESC"""
_FINDINGS = """
    SELECT source, severity, code, count(*) AS findings, sum(rows)::BIGINT AS rows_unused, min(message) AS example
    FROM findings GROUP BY ALL ORDER BY source, severity DESC, findings DESC"""
_FILES = "SELECT source, file, rows_read, rows_used, rows_rejected, rows_ignored FROM files ORDER BY ALL"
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
# Visits that a schedule or a grid names go by their due time, and others by the year.
_COMPLETENESS = """
    WITH timed AS (
        SELECT visit_id, coalesce(due_years, round(years)) AS due
        FROM visits JOIN participants USING (participant_id) WHERE source = $source),
    held AS (SELECT due, count(*) AS visits FROM timed GROUP BY due ORDER BY visits DESC, due LIMIT 20)
    SELECT concept, due, count(DISTINCT visit_id) / any_value(visits) AS share
    FROM observations JOIN timed USING (visit_id) JOIN held USING (due)
    WHERE concept IN (SELECT unnest($concepts)) GROUP BY ALL"""


def _selection(snapshot: Snapshot) -> Table:
    tests = accumulate(_STEPS.values(), lambda before, test: f"{before} AND {test}")
    steps = ", ".join(f'count(*) FILTER ({test}) AS "{name}"' for name, test in zip(_STEPS, tests, strict=True))
    return Table("How many people each step of selection keeps", snapshot.query(_SELECTION.format(steps=steps)))


def _completeness(snapshot: Snapshot, mapping: Mapping) -> Iterator[Plot]:
    scales = [name for name, concept in mapping.dictionary.items() if not concept.sitting]
    shares = snapshot.query(_COMPLETENESS, {"source": mapping.source, "concepts": scales})
    if shares.is_empty():
        return
    names, times = [name for name in scales if name in shares["concept"]], shares["due"].unique().sort()
    grid = np.zeros((len(names), len(times)))
    grid[[names.index(name) for name in shares["concept"]], times.search_sorted(shares["due"])] = 100 * shares["share"]

    def paint(axes: list[Axes]) -> None:
        image = axes[0].imshow(grid, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        axes[0].set(yticks=range(len(names)), yticklabels=names, xlabel="Years since baseline")
        axes[0].set(xticks=range(len(times)), xticklabels=[f"{time + 0:.3g}" for time in times])
        axes[0].figure.colorbar(image, label="Visits with a value, %", aspect=max(len(names), 4))

    yield Plot.draw(
        f"How complete each scale and marker of {mapping.source} is.", paint, height=0.9 + 0.16 * len(names)
    )


def chapter(snapshot: Snapshot) -> Chapter:
    exhibits: list[Plot | Table] = [
        Table("Enrolled people", snapshot.query(_PEOPLE)),
        _selection(snapshot),
        Table("Everything rejected, repaired, ignored or doubtful", snapshot.query(_FINDINGS)),
        Table("Every file's rows", snapshot.query(_FILES), folded=True),
        *(plot for mapping in mappings(snapshot).values() for plot in _completeness(snapshot, mapping)),
    ]
    return Chapter("Data", "Who is in the warehouse, and what became of every row that was read.", [], exhibits)
