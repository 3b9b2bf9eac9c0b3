"""A table of drugs as prescriptions. A row that is lost must never lower somebody's LEDD unnoticed."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.etl.ledd.doses import Prescription, read_dose
from nigra.etl.read.cells import identifier
from nigra.etl.read.recognise import Fit
from nigra.etl.read.sheets import Sheet
from nigra.schemas.drugs import SCHEMES
from nigra.schemas.mapping import Table


def prescriptions(rows: pl.DataFrame, is_placed: NDArray[np.bool_], fit: Fit, sheet: Sheet) -> list[pl.DataFrame]:
    """The rows that are placed and, as unknown drugs of whoever may own them, the others."""
    rows = _completed(rows, fit.table)
    if is_placed.all() and not sheet.ragged:
        return [rows]
    unplaced, owners = rows.filter(~is_placed), _possible_owners(fit, sheet)
    ownerless = [row["line"] for row in unplaced.iter_rows(named=True) if not row["source_id"] and _may_count(row)]
    ownerless += [line for line, owner in owners if not owner and _may_count({"drug": " ".join(sheet.ragged[line])})]
    if ownerless:
        raise InputError(
            f"{sheet.name} has a Parkinson's drug with no usable id on line {min(ownerless)}, so anyone's LEDD could "
            "be too low; give each such row its id, or remove it."
        )
    ragged = pl.DataFrame(owners, {"line": pl.Int64, "source_id": pl.String}, orient="row")
    lost = pl.concat([ragged, unplaced.select(ragged.columns)]).drop_nulls()
    guesses = lost.with_columns(file=pl.lit(sheet.name), start=pl.lit(None, pl.Float64), is_guess=True)
    return [rows.filter(is_placed), guesses]


def _completed(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    if table.dose:
        texts = [role for role in ("dose", "dose_unit", "directions") if role in rows.columns]
        rows = rows.with_columns(directions=pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None))
    if table.ongoing and table.stop:
        has_ended = ~pl.col("ongoing") & pl.col("stop").is_null()
        rows = rows.with_columns(stop=pl.when(has_ended).then(float("nan")).otherwise("stop"))
    # A drug that the source itself gives an LEDD is for Parkinson's, whether or not we know its name.
    signs = {
        "reported_ledd": pl.col("reported_ledd").str.contains("[1-9]"),
        "for_parkinsons": pl.col("for_parkinsons"),
    }
    shown = (sign.fill_null(False) for role, sign in signs.items() if role in rows.columns)
    return rows.with_columns(only_parkinsons_drugs=pl.any_horizontal(table.only_parkinsons_drugs, *shown))


def _possible_owners(fit: Fit, sheet: Sheet) -> list[tuple[int, str | None]]:
    """The cells of a ragged row may have shifted, so each that could be the id counts as one."""
    at, width = fit.position(fit.table.participant[0].column or "", sheet.name) or 0, len(fit.header.names)
    return [
        (line, owner if isinstance(owner := identifier(cell.strip()), str) else None)
        for line, cells in sheet.ragged.items()
        for cell in cells[max(at + min(len(cells) - width, 0), 0) : at + max(len(cells) - width, 0) + 1]
    ]


def _may_count(row: dict[str, Any]) -> bool:
    """Whether a row could add to a dose. A footer names no drug that we know, and has no time."""
    dose = read_dose(Prescription._make(map(row.get, Prescription._fields)), SCHEMES[0])
    is_dated = any(row.get(role) is not None for role in ("start", "time", "label"))
    return dose.status in ("counted", "unknown") and bool(dose.drug or (row["drug"] and is_dated))
