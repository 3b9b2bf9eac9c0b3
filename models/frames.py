"""Users' frames in and out: pandas or polars at the edge, polars and arrays inside."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from nigra.errors import InputError

type Frame = pl.DataFrame | pd.DataFrame
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def columns_of(frame: Frame, names: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    """The named columns as a polars frame. An absent `optional` column comes back empty."""
    if not isinstance(frame, pl.DataFrame | pd.DataFrame):
        raise InputError(f"Expected a pandas or polars DataFrame, not a {type(frame).__name__}.")
    present = set(frame.columns)
    if absent := [name for name in names if name not in present]:
        raise InputError(f"The frame has no column {', '.join(map(repr, absent))}; add it or rename yours.")
    wanted = list(dict.fromkeys([*names, *optional]))
    if isinstance(frame, pl.DataFrame) and wanted and present.issuperset(wanted):  # frame[[]] would pick rows
        return frame[wanted]
    column = frame.get_column if isinstance(frame, pl.DataFrame) else partial(_from_pandas, frame)
    blank = blanks(len(frame), pl.Float64())
    return pl.DataFrame([column(name) if name in present else blank.alias(name) for name in wanted])


def blanks(rows: int, kind: pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=kind).new_from_index(0, rows)


def _from_pandas(frame: pd.DataFrame, name: str) -> pl.Series:
    try:
        return pl.Series(name, pl.from_pandas(frame[name]))
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} is repeated or mixes text with numbers; give it one type.") from None


def numbers(table: pl.DataFrame, names: Sequence[str]) -> Floats:
    """The named columns as a (rows, columns) matrix, with NaN where a value is missing."""
    matrix = np.empty((table.height, len(names)))
    for position, name in enumerate(names):
        column = table.get_column(name)
        if (kind := column.dtype) == pl.Float64:
            matrix[:, position] = column.to_numpy()
        elif column.null_count() == len(column):
            matrix[:, position] = np.nan
        elif kind.is_numeric() or kind == pl.Boolean:
            matrix[:, position] = column.cast(pl.Float64).to_numpy()
        else:
            raise InputError(f"Column {name!r} holds {kind} values; convert it to numbers.")
    if (is_infinite := np.isinf(matrix)).any():
        name = names[int(is_infinite.any(axis=0).argmax())]
        raise InputError(f"Column {name!r} holds an infinite value; correct it or leave it missing.")
    return matrix


def like(result: pl.DataFrame, given: Frame, *, same_rows: bool = False) -> Frame:
    """`result` as the kind of frame that was `given`; with `same_rows`, under its pandas index too."""
    if with_nan := [each for each in result if each.dtype.is_float() and np.isnan(float(each.sum()))]:
        result = result.with_columns(each.fill_nan(None) for each in with_nan)
    if isinstance(given, pl.DataFrame):
        return result
    converted = result.to_pandas()
    return converted.set_axis(given.index) if same_rows else converted


def kind_of(frame: Frame) -> str:
    """Either "pandas" or "polars"."""
    return "polars" if isinstance(frame, pl.DataFrame) else "pandas"


def as_kind(result: pl.DataFrame, kind: str) -> Frame:
    """`result` as the kind of frame that `kind_of` named."""
    return result if kind == "polars" else result.to_pandas()
