"""The frames that `predict` and `forecast` return: the keys, the numbers, then `measures`, `flags` and `reason`.

Every array and mask has an entry for each of a panel's sorted rows. A row with a reason, or with no measure, has no
numbers.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from nigra.models.frames import Floats, Frame, Masks, blanks, distinct_rows, like
from nigra.models.panel import KEYS, Panel

NO_MEASURES = "none of the model's measures is recorded up to this visit"


def scores(panel: Panel, columns: Mapping[str, Any], *, measures: Masks, reasons: Masks, flags: Masks) -> Frame:
    """A row for each visit, in the given order."""
    used = joined(measures, " ", len(panel))
    return panel.as_given(_table(panel.table[list(KEYS)], columns, used, reasons, flags))


def forecasts(
    at: Panel, outcomes: Sequence[str], bands: Mapping[str, Floats], *, measures: Masks, reasons: Masks, flags: Masks
) -> Frame:
    """A row for each row of `at` and each `outcome`. The `bands` are (rows, outcomes), as a reason or flag may be."""
    order = np.argsort(at.order)
    row, outcome = order.repeat(len(outcomes)), np.tile(np.arange(len(outcomes)), len(at))
    keys = at.table[list(KEYS)][row].with_columns(outcome=pl.Series(outcomes).gather(outcome))
    columns = {band: values[order].ravel() for band, values in bands.items()}
    reasons, flags = (
        {text: mask[order].ravel() if mask.ndim > 1 else mask[row] for text, mask in masks.items() if mask.any()}
        for masks in (reasons, flags)
    )
    return like(_table(keys, columns, joined(measures, " ", len(at)).gather(row), reasons, flags), at.given)


def _table(
    keys: pl.DataFrame, columns: Mapping[str, Any], used: pl.Series, reasons: Masks, flags: Masks
) -> pl.DataFrame:
    if used.has_nulls():
        reasons = {**reasons, NO_MEASURES: used.is_null().to_numpy()}
    reason = joined(reasons, "; ", keys.height).alias("reason")
    values = pl.DataFrame({**columns, "measures": used, "flags": joined(flags, "; ", keys.height)}, nan_to_null=True)
    if reason.null_count() < keys.height:
        values = values.select(pl.when(reason.is_null()).then(pl.all()).name.keep())
    return keys.hstack([*values, reason])


def joined(masks: Masks, separator: str, rows: int) -> pl.Series:
    """Each row's texts in one string, built once per distinct pattern."""
    matrix = np.array(list(masks.values()), dtype=bool).reshape(len(masks), rows)
    if not (applies := matrix.any(axis=1)).any():
        return blanks(rows, pl.String())
    texts, matrix = list(compress(masks, applies)), matrix[applies].T
    first, pattern = distinct_rows(matrix)
    distinct = [separator.join(compress(texts, row)) or None for row in matrix[first].tolist()]
    return pl.Series(distinct, dtype=pl.String)[pattern]
