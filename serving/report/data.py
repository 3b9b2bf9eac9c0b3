"""The report's account of the data."""

from nigra.etl.snapshot import Snapshot
from nigra.serving.report.parts import Chapter, Table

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


def chapter(snapshot: Snapshot) -> Chapter:
    tables = [
        Table("Enrolled people", snapshot.query(_PEOPLE)),
        Table("Everything rejected, repaired, ignored or doubtful", snapshot.query(_FINDINGS)),
        Table("Every file's rows", snapshot.query(_FILES), folded=True),
    ]
    return Chapter("Data", "Who is in the warehouse, and what became of every row that was read.", [], [*tables])
