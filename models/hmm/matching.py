"""Which states of one model are which of another."""

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from nigra.errors import UnsupportedDataError


def match(ours: pl.Series, theirs: pl.Series, num_states: int) -> pl.DataFrame:
    """The one-to-one pairing under which the most visits agree, given two models' states of them, from 1 or null."""
    both = pl.DataFrame({"ours": ours, "theirs": theirs}).drop_nulls().cast(pl.Int64).to_numpy() - 1
    if not len(both):
        raise UnsupportedDataError("The two models can score no visit in common; give visits that both can score.")
    overlap = np.zeros((num_states, both[:, 1].max() + 1), dtype=np.int64)
    np.add.at(overlap, tuple(both.T), 1)
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    pairs = pl.DataFrame({"state": rows + 1, "other_state": columns + 1, "share": overlap[rows, columns]})
    table = pl.DataFrame({"state": np.arange(num_states) + 1, "visits": overlap.sum(axis=1)})
    table = table.join(pairs.filter(pl.col("share") > 0), on="state", how="left", maintain_order="left")
    return table.with_columns(pl.col("share") / pl.col("visits"))
