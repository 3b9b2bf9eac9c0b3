"""The last check before data is published or scored. A failure here is a fault in Nigra, not in the files."""

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaErrors

from nigra.errors import NigraError
from nigra.schemas.concept import Concept
from nigra.schemas.tables import TABLES, measures_table


def validated(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """The columns of the warehouse's table `name`, once they pass its checks."""
    return _check(TABLES[name], table.select(*TABLES[name].columns), name)


def check_measures(table: pl.DataFrame, dictionary: dict[str, Concept]) -> None:
    """Observations are checked while each concept is still a column."""
    concepts = {name: dictionary[name] for name in table.columns if name in dictionary}
    _check(measures_table(concepts), table, "observations")


def _check(schema: pa.DataFrameSchema, table: pl.DataFrame, name: str) -> pl.DataFrame:
    try:
        return schema.validate(table, lazy=True)
    except SchemaErrors as errors:
        # pandera's own message quotes the data.
        column, check = errors.failure_cases.select("column", "check").row(0)
    raise NigraError(f"The harmonised {name} fail the check {check} on {column}; please report this fault in Nigra.")
