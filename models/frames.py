"""Users' frames in and out: pandas or polars at the edge, polars and arrays inside."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from nigra.errors import InputError, suggestion

type Frame = pl.DataFrame | pd.DataFrame
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
type Masks = Mapping[str, Bools]  # texts, each with the rows that it applies to


def columns_of(frame: Frame, names: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    """The named columns as a polars frame. An absent `optional` column comes back empty."""
    present = column_names(frame)
    if absent := [name for name in names if name not in present]:
        if isinstance(frame, pd.DataFrame) and absent[0] in frame.index.names:
            raise InputError(f"{absent[0]!r} is in the frame's index; make it a column with reset_index().")
        hint = suggestion(absent[0], map(str, present - {*names, *optional}))
        raise InputError(f"The frame has no column {', '.join(map(repr, absent))}{hint}; add it or rename yours.")
    wanted = list(dict.fromkeys([*names, *optional]))
    if isinstance(frame, pl.DataFrame) and wanted and present.issuperset(wanted):  # frame[[]] would pick rows
        return frame[wanted]
    others = {str(name).strip().casefold(): name for name in present.difference(wanted)}
    for name in wanted:
        if name not in present and name.casefold() in others:  # or it would pass for missing
            raise InputError(f"The frame has {others[name.casefold()]!r} where the model reads {name!r}; rename it.")
    column = frame.get_column if isinstance(frame, pl.DataFrame) else partial(_from_pandas, frame)
    blank = blanks(len(frame), pl.Float64())
    return pl.DataFrame([column(name) if name in present else blank.alias(name) for name in wanted])


def column_names(frame: Frame) -> set[str]:
    if not isinstance(frame, pl.DataFrame | pd.DataFrame):
        raise InputError(f"Expected a pandas or polars DataFrame, not a {type(frame).__name__}.")
    return set(frame.columns)


def require_any(frame: Frame, measures: Sequence[str]) -> None:
    if column_names(frame).isdisjoint(measures) and len(frame):
        raise InputError(f"The frame has none of the model's measures, such as {measures[0]!r}; add or rename them.")


def is_categorical(frame: Frame, name: str) -> bool:
    """Whether a column holds labels, which in pandas may be numbers."""
    if isinstance(frame, pd.DataFrame) and isinstance(frame[name].dtype, pd.CategoricalDtype):
        return True
    return columns_of(frame, [name])[name].dtype in (pl.String, pl.Categorical, pl.Enum)


def blanks(rows: int, kind: pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=kind).new_from_index(0, rows)


def _from_pandas(frame: pd.DataFrame, name: str) -> pl.Series:
    try:
        return pl.Series(name, pl.from_pandas(frame[name]))
    except NotImplementedError, TypeError, ValueError:
        raise InputError(f"Column {name!r} is repeated, or of mixed or odd types; give it one plain type.") from None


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


def distinct_rows(masks: Bools, level: Ints | None = None) -> tuple[Ints, Ints]:
    """One row for each distinct pair of a mask and a small whole number, and which of them each row equals."""
    packed = np.packbits(masks, axis=1)
    if level is not None:
        packed = np.column_stack([packed, level.astype(np.uint8)])
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}" if packed.shape[1] > 1 else np.uint8)[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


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
