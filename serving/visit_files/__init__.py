"""Harmonised visits from CSV, JSON or Parquet, as a frame of the columns that models read.

Ids and words stay text. A cell that should be a number and is not becomes infinite, and so costs only its row.
"""

from collections.abc import Sequence
from typing import IO

import polars as pl

from nigra.serving.visit_files.csv_form import read_csv
from nigra.serving.visit_files.json_form import read_json
from nigra.serving.visit_files.parquet_form import read_parquet

_READERS = {"csv": read_csv, "json": read_json, "parquet": read_parquet}


def read_visits(file: IO[bytes], form: str, numeric: Sequence[str]) -> pl.DataFrame:
    """The visits in a file of the `form` csv, json or parquet."""
    return _READERS[form](file, numeric)
