"""What all the files of a PPMI download share: dated names, month-only dates and the columns of a form."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from nigra.synth.ppmi_forms import Cells

DOWNLOADED = "18Sep2025"


def month_text(month: pl.Expr) -> pl.Expr:
    """MM/YYYY, of a month counted from the person's baseline."""
    count = pl.col("calendar_month") + month
    return (count % 12 + 1).cast(pl.String).str.zfill(2) + "/" + (count // 12).cast(pl.String)


class Download(NamedTuple):
    """A folder that tables are written to, and the people whom they are about."""

    folder: Path
    people: pl.DataFrame

    def about(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with what the files may need to know of each one's person."""
        known = self.people.select(
            "person", "source_id", "cohort", "sex", "education", "baseline_age", "calendar_month"
        )
        return rows.join(known, on="person", maintain_order="left")

    def table(self, stem: str, rows: pl.DataFrame) -> None:
        """Write a file under its dated name."""
        path = self.folder / f"{stem}_{DOWNLOADED}.csv"
        path.parent.mkdir(exist_ok=True)
        rows.write_csv(path)

    def form(self, stem: str, page: str | pl.Expr, rows: pl.DataFrame, cells: Cells, *, dated: bool = True) -> None:
        """Write a form between the columns that all forms share. `rows` need a `label` and a `month`."""
        date = month_text(pl.col("month"))
        self.table(
            stem,
            rows.select(
                REC_ID=pl.int_range(pl.len()) + 100_000_001,
                PATNO="source_id",
                EVENT_ID="label",
                PAG_NAME=pl.lit(page) if isinstance(page, str) else page,
                **({"INFODT": date} if dated else {}),
                **cells,
                ORIG_ENTRY=date,
                LAST_UPDATE=pl.lit("2025-06-30 00:00:00.0"),
            ),
        )


def flag(condition: pl.Expr) -> pl.Expr:
    """Yes as 1 and no as 0."""
    return condition.cast(pl.Int8)
