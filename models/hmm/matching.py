"""Which states of one model are which of another."""

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from nigra.errors import UnsupportedDataError
from nigra.models.hmm.scoring import States


def match(ours: States, theirs: States) -> pl.DataFrame:
    """The one-to-one pairing under which the most visits agree."""
    both = ours.scored & theirs.scored
    if not both.any():
        raise UnsupportedDataError("The two models can score no visit in common; give visits that both can score.")
    overlap = np.zeros((ours.probabilities.shape[1], theirs.probabilities.shape[1]), dtype=np.int64)
    np.add.at(overlap, (ours.state[both], theirs.state[both]), 1)
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    pairs = pl.DataFrame({"state": rows + 1, "other_state": columns + 1, "share": overlap[rows, columns]})
    table = pl.DataFrame({"state": np.arange(len(overlap)) + 1, "visits": overlap.sum(axis=1)})
    table = table.join(pairs.filter(pl.col("share") > 0), on="state", how="left", maintain_order="left")
    return table.with_columns(pl.col("share") / pl.col("visits"))
