"""Whether a download that nobody has looked at is whole. A copy that died between two rows or files looks sound."""

from datetime import date

import polars as pl

from nigra.errors import InputError
from nigra.etl.diff import comparing
from nigra.etl.read.extract import OLDER_COPY
from nigra.etl.read.recognise import download_date
from nigra.etl.snapshot import Snapshot

_FEWEST_LOST = 3
_REMEDY = "copy it again or, if it is right, accept it with nigra ingest"
# For each thing that is counted: its name, and what it is counted by within a person.
_HELD = {
    "visits": ("'visits'", "visit_id"),
    "medications": ("'prescriptions'", "''"),
    "participants": ("'people'", "''"),
    "participants WHERE cohort IS NOT NULL": ("'diagnoses'", "''"),
    "participants WHERE sex IS NOT NULL AND baseline_age IS NOT NULL": ("'sexes and ages'", "''"),
}
# An exam whose state was corrected is removed and added, and so is no loss.
_LOST_VALUES = """
    WITH restated AS (
        SELECT visit, concept FROM changed_values JOIN touched USING (visit) SEMI JOIN old.visits USING (visit_id)
        WHERE change = 'added' AND state != ''),
    losses AS (
        SELECT source, concept, count(*) AS lost
        FROM changed_values ANTI JOIN restated USING (visit, concept) JOIN touched USING (visit)
        WHERE change = 'removed' GROUP BY ALL),
    held AS (
        SELECT source, concept, count(*) AS held FROM old.observations JOIN owners USING (participant_id) GROUP BY ALL)
    SELECT source, 'values of ' || concept, lost, lost / held FROM losses JOIN held USING (source, concept)"""


def require_whole(previous: Snapshot | None, draft: Snapshot, tolerated_loss: float) -> None:
    """Refuse a `draft` that lacks much of what `previous` has, or that mixes a download with the one before it."""
    _require_one_download(previous, draft)
    if previous is None:
        return
    losses = _losses(previous, draft).filter(pl.col("lost") >= _FEWEST_LOST, pl.col("share") > tolerated_loss)
    if losses.height:
        source, what, lost, share = losses.sort("lost", "what", descending=True).row(0)
        raise InputError(
            f"The new download of {source} looks incomplete: it lacks {lost:,} {what} ({share:.0%}) that the "
            f"warehouse has; {_REMEDY}."
        )


def _require_one_download(previous: Snapshot | None, draft: Snapshot) -> None:
    known = previous.query("SELECT fingerprint FROM sources")["fingerprint"].to_list() if previous else []
    query = """
        SELECT source, file, file IN (SELECT file FROM findings WHERE code = ?) AS is_older
        FROM files JOIN sources USING (source) WHERE NOT list_contains(?::VARCHAR[], fingerprint) ORDER BY file"""
    files = [(*row, download_date(row[1])) for row in draft.query(query, [OLDER_COPY.code, known]).rows()]
    superseded = {(source, day) for source, _, is_older, day in files if is_older and day != date.min}
    for source, name, is_older, day in files:
        if not is_older and (source, day) in superseded:
            raise InputError(f"The newest download of {source} has no counterpart of the older {name}; {_REMEDY}.")


def _losses(previous: Snapshot, draft: Snapshot) -> pl.DataFrame:
    def counts(catalogue: str) -> str:
        return " UNION ALL ".join(
            f"""SELECT participant_id, {what} AS what, {key} AS key, count(*) AS held FROM {catalogue}.{rows}
            GROUP BY ALL"""
            for rows, (what, key) in _HELD.items()
        )

    with comparing(previous, draft) as connection:
        query = f"""
            SELECT source, what, sum(greatest(before.held - coalesce(after.held, 0), 0))::BIGINT AS lost,
                lost / sum(before.held) AS share
            FROM ({counts("old")}) AS before
            LEFT JOIN ({counts("warehouse")}) AS after USING (participant_id, what, key)
            JOIN old.participants USING (participant_id) GROUP BY source, what
            UNION ALL ({_LOST_VALUES})"""
        return pl.DataFrame(connection.sql(query))
