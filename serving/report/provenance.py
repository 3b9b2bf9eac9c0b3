"""The methods that hold for the whole report, and what it can be traced to."""

from importlib.metadata import version as installed

import polars as pl

from nigra.etl.snapshot import Snapshot
from nigra.serving.registry import Registry, Version
from nigra.serving.report.parts import Chapter, Plot, Table

_METHODS = [
    "A fifth of each source's people are held out for good, and no version of any model is trained on them.",
    "Exams ON and OFF medication are never averaged or mixed. Each model reads the states that its row below names, "
    "and any other exam counts as missing.",
    "A total with an unrated item is missing, and so is a dose with an unreadable drug. Neither is taken as zero.",
    "Intervals are 95%. No p-value is corrected for the number of tests unless its table says so.",
]
_LIBRARIES = ("nigra", "numpy", "scipy", "pymc", "scikit-learn", "polars", "duckdb")
_SOURCES = """
    SELECT source, count(*) AS files, any_value(scheme) AS "LEDD factors",
        left(any_value(fingerprint), 16) AS fingerprint
    FROM sources JOIN files USING (source) GROUP BY source ORDER BY source"""


def chapter(snapshot: Snapshot, registry: Registry, versions: list[Version]) -> Chapter:
    note = "A fingerprint covers a source's files, mapping and scheme. The table files has each file's SHA-256."
    exhibits: list[Plot | Table] = [
        Table(f"The sources of snapshot {snapshot.id}", snapshot.query(_SOURCES), note=note)
    ]
    if versions:
        exhibits.append(Table("The models", pl.DataFrame([_row(registry, version) for version in versions])))
    software = f"Software: {', '.join(f'{name} {installed(name)}' for name in _LIBRARIES)}."
    return Chapter("Methods and provenance", "", [*_METHODS, software], exhibits)


def _row(registry: Registry, version: Version) -> dict[str, str | None]:
    card = registry.load(version).card
    return {
        "model": str(version),
        "trained on": f"{card.source}: {', '.join(card.selection.cohorts) or 'everyone'}",
        "motor exams": " or ".join(card.selection.states) + ("" if card.selection.after_dbs else ", before DBS"),
        "snapshot": card.snapshot,
        "MLflow run": version.run_id[:8],
    }
