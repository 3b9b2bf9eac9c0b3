"""Sources that list a visit's drugs, in place of keeping a log with dates."""

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.measures import SUPERSEDED
from nigra.etl.harmonise.precedence import winners

LISTS_DIFFER = Finding("doubtful", "lists_differ", "another file lists other drugs for this visit, so LEDD is unknown")

_ENTRY = ("drug", "strength", "directions", "strength_mg", "units_per_dose", "doses_per_day", "daily_mg")


def as_periods(frames: list[pl.DataFrame], findings: Findings) -> list[pl.DataFrame]:
    """`frames` with each visit's one list as prescriptions that last for that visit, and a mark that it has a list."""
    is_list = [{"drug", "visit"} <= set(frame.columns) for frame in frames]
    if not any(is_list):
        return frames
    offered = pl.concat(
        (frame for frame, listed in zip(frames, is_list, strict=True) if listed), how="diagonal_relaxed"
    )
    rows = winners(offered, ["visit"])
    findings.add(SUPERSEDED, offered.join(rows, ["file", "line"], how="anti"))
    entry = pl.col(name for name in _ENTRY if name in rows.columns)
    text = pl.concat_str(entry, separator="|", ignore_nulls=True).str.to_lowercase()
    versions = rows.group_by("visit", "file").agg(content=text.filter(text != "").unique().sort().str.join("\n"))
    disputed = versions.filter(pl.col("content").n_unique().over("visit") > 1)["visit"].implode()
    is_disputed = pl.col("visit").is_in(disputed)
    findings.add(LISTS_DIFFER, rows.filter(is_disputed))

    marks = rows.select("visit", "source_id", "file", "line", "precedence", "^age$", is_listed=True)
    entries = rows.filter(text != "").with_columns(drug=pl.when(~is_disputed).then("drug"))
    entries = entries.drop("visit", "^age$").with_columns(start="visit_time", stop="visit_time")
    return [*(frame for frame, listed in zip(frames, is_list, strict=True) if not listed), marks, entries]
