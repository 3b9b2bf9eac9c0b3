"""What changed between two snapshots. Where a row came from is no change."""

import polars as pl

from nigra.etl.snapshot import Snapshot, attach

# For each table: what to report it under, what identifies a row, and its content.
_COMPARED = {
    "participants": ("'participants'", "participant_id", "* EXCLUDE (baseline_time)"),
    "visits": ("'visits'", "visit_id", "* EXCLUDE (file, line, time)"),
    "medications": (
        "'medications'",
        "concat_ws(' ', participant_id, start_years, text)",
        "* EXCLUDE (file, line, start, stop)",
    ),
    "observations": ("concept", "concat_ws(' ', visit_id, med_state)", "* EXCLUDE (file, line)"),
}


def diff(old: Snapshot, new: Snapshot, *, in_detail: bool = False) -> pl.DataFrame:
    """How many rows were added, removed and changed, by source and table or concept; or `in_detail`, which."""
    queries = [
        f"""
        WITH before AS (SELECT {content} FROM old.{table}), after AS (SELECT {content} FROM {table}),
        different AS (
            SELECT participant_id, {what} AS what, {key} AS key, true AS is_new FROM (FROM after EXCEPT FROM before)
            UNION ALL SELECT participant_id, {what}, {key}, false FROM (FROM before EXCEPT FROM after))
        SELECT participant_id, what, key,
            CASE WHEN bool_and(is_new) THEN 'added' WHEN bool_or(is_new) THEN 'changed' ELSE 'removed' END AS change
        FROM different GROUP BY ALL"""
        for table, (what, key, content) in _COMPARED.items()
    ]
    changes = f"""
        SELECT source, what, key, change FROM ({" UNION ALL ".join(f"({query})" for query in queries)})
        JOIN (
            SELECT participant_id, coalesce(after.source, before.source) AS source
            FROM participants AS after FULL JOIN old.participants AS before USING (participant_id)
        ) USING (participant_id)"""
    counts = ", ".join(f"count(*) FILTER (change = '{kind}') AS {kind}" for kind in ("added", "removed", "changed"))
    order = "ORDER BY source, list_position(['participants', 'visits', 'medications'], what), what"
    with new.open() as connection:
        attach(connection, old.path, "old")
        query = (
            f"{changes} {order}, key"
            if in_detail
            else f"SELECT source, what, {counts} FROM ({changes}) GROUP BY source, what {order}"
        )
        return pl.DataFrame(connection.sql(query))


def changed_visits(old: Snapshot | None, new: Snapshot) -> pl.Series:
    """The ids of the visits of `new` that `old` lacks, or has with another dose, time or values."""
    if old is None:
        return new.query("SELECT visit_id FROM visits").to_series()
    visits, values = (f"SELECT {_COMPARED[table][2]} FROM {{}}.{table}" for table in ("visits", "observations"))
    pairs = [(visits, "warehouse", "old"), (values, "warehouse", "old"), (values, "old", "warehouse")]
    different = (f"SELECT visit_id FROM ({rows.format(one)} EXCEPT {rows.format(other)})" for rows, one, other in pairs)
    with new.open() as connection:
        attach(connection, old.path, "old")
        query = f"SELECT visit_id FROM visits WHERE visit_id IN ({' UNION ALL '.join(different)})"
        return pl.DataFrame(connection.sql(query)).to_series()
