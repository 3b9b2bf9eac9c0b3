"""The report's account of the data."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.etl.load import mappings
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.report.parts import Chapter, Plot, Table

_FINDINGS = """
    SELECT source, severity, code, count(*) AS findings, sum(rows)::BIGINT AS rows_unused, min(message) AS example
    FROM findings GROUP BY ALL ORDER BY source, severity DESC, findings DESC"""
_FILES = "SELECT source, file, rows_read, rows_used, rows_rejected, rows_ignored FROM files ORDER BY ALL"
# Visits that a schedule or a grid names go by their due time, and others by the year.
_COMPLETENESS = """
    WITH timed AS (
        SELECT visit_id, coalesce(due_years, round(years)) AS due
        FROM visits JOIN participants USING (participant_id) WHERE source = $source),
    held AS (SELECT due, count(*) AS visits FROM timed GROUP BY due ORDER BY visits DESC, due LIMIT 20)
    SELECT concept, due, count(DISTINCT visit_id) / any_value(visits) AS share
    FROM observations JOIN timed USING (visit_id) JOIN held USING (due)
    WHERE concept IN (SELECT unnest($concepts)) GROUP BY ALL"""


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


def chapter(snapshot: Snapshot) -> tuple[Chapter, str]:
    """With its sentence for the summary."""
    files, findings = snapshot.query(_FILES), snapshot.query(_FINDINGS)
    counts = pl.col("^rows_.*$")
    exhibits: list[Plot | Table] = [
        Table("What became of every row", files.group_by("source", maintain_order=True).agg(counts.sum())),
        Table("Every file's rows", files, folded=True),
        *([Table("Everything rejected, repaired, ignored or doubtful", findings)] if findings.height else []),
        *(plot for mapping in mappings(snapshot).values() for plot in _completeness(snapshot, mapping)),
    ]
    read, used, rejected, ignored = files.select(counts.sum()).row(0)
    sentence = f"Of {read:,} rows in the files, {used:,} were used, {rejected:,} rejected and {ignored:,} ignored."
    lead = "What became of every row that was read, and how complete the measures are."
    return Chapter("Data quality", lead, [], exhibits), sentence
