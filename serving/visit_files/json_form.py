"""Harmonised visits, and the question of a forecast, as JSON."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic_core import from_json

from nigra.errors import InputError
from nigra.models.panel import KEYS
from nigra.serving.visit_files.columns import from_cells, wanted, with_plain_ids

MAX_JSON_BYTES = 512 * 1024**2
MAX_TIMES, MAX_QUANTILES = 10_000, 20  # of a forecast, which has a row for each time and outcome
_MLFLOW_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")


def read_json(file: IO[bytes], numeric: Sequence[str]) -> pl.DataFrame:
    """A list of records, or any of MLflow's forms."""
    parsed = _parsed(file)
    if isinstance(parsed, dict):
        if len(keys := parsed.keys() & _MLFLOW_KEYS) != 1:
            raise InputError(f"Give the visits as a list of records, or under one of {', '.join(_MLFLOW_KEYS)}.")
        parsed = parsed[keys.pop()]
    return _from_json(parsed, numeric)


def read_question(file: IO[bytes], numeric: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame, list[float]]:
    """The `visits`, `at` and `quantiles` of a JSON object that asks for a forecast."""
    parsed = _parsed(file)
    if not (isinstance(parsed, dict) and {"at"} <= parsed.keys() <= {"visits", "at", "quantiles"}):
        raise InputError("Ask with an object that has the key at, and perhaps visits and quantiles.")
    levels = parsed.get("quantiles", [])
    if not (type(levels) is list and len(levels) <= MAX_QUANTILES and all(type(each) is float for each in levels)):
        raise InputError(f"Give quantiles as a list of at most {MAX_QUANTILES} numbers between 0 and 1.")
    if len(at := _from_json(parsed["at"], numeric)) > MAX_TIMES:
        raise InputError(f"A forecast is limited to {MAX_TIMES:,} rows of at; split it.")
    return _from_json(parsed.get("visits", []), numeric), at, levels


def _parsed(file: IO[bytes]) -> object:
    content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InputError("JSON is limited to 512 MB; send the visits as CSV or Parquet.")
    try:
        encoding = json.detect_encoding(content)
        return from_json(content if encoding == "utf-8" else content.decode(encoding), cache_strings="keys")
    except ValueError, TypeError:
        raise InputError("This is not whole JSON in UTF-8; check its brackets, commas and quotes.") from None


def _from_json(rows: object, numeric: Sequence[str]) -> pl.DataFrame:
    """Parsed JSON: a list of records, an object of columns, or an object with `columns` and `data`."""
    match rows:
        case list() if all(type(row) is dict for row in rows):
            names = wanted(list(set().union(*rows) if rows else KEYS), numeric)
            cells = _matrix((map(row.get, names) for row in rows), len(rows), len(names))
        case {"columns": list(header), "data": list(data)}:
            if not all(type(row) is list and len(row) == len(header) for row in data):
                raise InputError("Each row of data must be a list with a value for each of the columns.")
            names = wanted(list(map(str, header)), numeric)
            cells = _matrix(data, len(data), len(header))
            cells = cells if len(names) == len(header) else cells[:, list(map(header.index, names))]
        case dict():
            names = wanted(list(rows), numeric)
            columns = [rows[given] if type(rows[given]) is list else [rows[given]] for given in names]
            if len(set(map(len, columns))) > 1:
                raise InputError("The columns differ in length; give each a value for every visit, or null.")
            cells = _matrix(columns, len(names), len(columns[0])).T
        case _:
            raise InputError("Give the visits as a list of records, as lists by column, or as columns and data.")
    return with_plain_ids(pl.DataFrame(list(map(from_cells, names.values(), cells.T, strict=True))))


def _matrix(rows: Iterable[Iterable[object]], height: int, width: int) -> NDArray[np.object_]:
    return np.fromiter(chain.from_iterable(rows), object, height * width).reshape(height, width)
