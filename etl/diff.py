"""What changed between two snapshots. Where a row came from is no change."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import polars as pl

from nigra.etl.snapshot import Snapshot, attach

# For each small table: what identifies a row, and its content.
_COMPARED = {
    "participants": ("participant_id", "* EXCLUDE (baseline_time)"),
    "visits": ("visit_id", "* EXCLUDE (file, line, time)"),
    "medications": ("concat_ws(' ', participant_id, start_years, text)", "* EXCLUDE (file, line, start, stop)"),
}
# Values are too many to compare as text. So a checksum finds the visits that differ, and those go by number.
_CHECKSUMS = "SELECT visit_id, participant_id, sum(hash(hash(concept, med_state, value))) AS sum FROM {} GROUP BY ALL"
_VALUES = "SELECT visit, concept, coalesce(med_state, '') AS state, value FROM {} JOIN touched USING (visit_id)"
_PREPARATION = f"""
    CREATE TEMP TABLE owners AS
        SELECT participant_id, coalesce(after.source, before.source) AS source
        FROM participants AS after FULL JOIN old.participants AS before USING (participant_id);
    CREATE TEMP TABLE touched AS
        SELECT row_number() OVER () AS visit, visit_id, source
        FROM ({_CHECKSUMS.format("observations")}) AS after
        FULL JOIN ({_CHECKSUMS.format("old.observations")}) AS before USING (visit_id, participant_id)
        JOIN owners USING (participant_id) WHERE after.sum IS DISTINCT FROM before.sum;
    CREATE TEMP VIEW changed_values AS
        SELECT visit, concept, state,
            CASE WHEN before.value IS NULL THEN 'added' WHEN after.value IS NULL THEN 'removed' ELSE 'changed' END
            AS change
        FROM ({_VALUES.format("warehouse.observations")}) AS after
        FULL JOIN ({_VALUES.format("old.observations")}) AS before USING (visit, concept, state)
        WHERE after.value IS DISTINCT FROM before.value"""


@contextmanager
def comparing(old: Snapshot, new: Snapshot) -> Iterator[duckdb.DuckDBPyConnection]:
    """`new` with `old` attached, each person's source in `owners`, and the `changed_values` of the `touched` visits."""
    with new.open() as connection:
        attach(connection, old.path, "old")
        yield connection.execute(_PREPARATION)


def diff(old: Snapshot, new: Snapshot, *, in_detail: bool = False) -> pl.DataFrame:
    """How many rows were added, removed and changed, by source and table or concept; or `in_detail`, which."""
    rows = [
        f"""
        WITH before AS (SELECT {content} FROM old.{table}), after AS (SELECT {content} FROM {table}),
        different AS (
            SELECT participant_id, {key} AS key, true AS is_new FROM (FROM after EXCEPT FROM before)
            UNION ALL SELECT participant_id, {key}, false FROM (FROM before EXCEPT FROM after))
        SELECT source, '{table}' AS what, key,
            CASE WHEN bool_and(is_new) THEN 'added' WHEN bool_or(is_new) THEN 'changed' ELSE 'removed' END AS change
        FROM different JOIN owners USING (participant_id) GROUP BY ALL"""
        for table, (key, content) in _COMPARED.items()
    ]
    values = """
        SELECT source, concept, concat_ws(' ', visit_id, nullif(state, '')), change
        FROM changed_values JOIN touched USING (visit)"""
    changes = " UNION ALL ".join(f"({query})" for query in (*rows, values))
    counts = ", ".join(f"count(*) FILTER (change = '{kind}') AS {kind}" for kind in ("added", "removed", "changed"))
    order = f"ORDER BY source, list_position({list(_COMPARED)}, what), what"
    in_sum = f"SELECT source, what, {counts} FROM ({changes}) GROUP BY source, what {order}"
    with comparing(old, new) as connection:
        return pl.DataFrame(connection.sql(f"FROM ({changes}) {order}, key" if in_detail else in_sum))


def changed_visits(old: Snapshot | None, new: Snapshot) -> pl.Series:
    """The ids of the visits of `new` that `old` lacks, or has with another dose, time or values."""
    if old is None:
        return new.query("SELECT visit_id FROM visits").to_series()
    content = _COMPARED["visits"][1]
    query = f"""
        SELECT visit_id FROM (SELECT {content} FROM visits EXCEPT SELECT {content} FROM old.visits)
        UNION SELECT visit_id FROM touched SEMI JOIN visits USING (visit_id)"""
    with comparing(old, new) as connection:
        return pl.DataFrame(connection.sql(query)).to_series()
