"""The motor exams in a frame: which columns hold them, and which ratings cannot be right."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
import polars as pl

from nigra.models.frames import Bools, Floats, Ints, numbers
from nigra.models.irt.items import Scale, off_scale
from nigra.schemas.instruments import mds_updrs, updrs

TREMOR_ITEMS = ("updrs_20", "updrs_21")
NONTREMOR_ITEMS = tuple(name for name in updrs.ITEMS if name not in TREMOR_ITEMS)
# The 18 items of MDS-UPDRS III, with their 33 scores. Fitted one by one, those would measure the side of onset.
MDS_SCORES = {name: tuple(scores) for name, scores in groupby(mds_updrs.PART_3, lambda score: score.rstrip("abcde"))}
MDS_TREMOR_ITEMS = tuple(name for name, scores in MDS_SCORES.items() if scores[0] in mds_updrs.TREMOR_ITEMS)
MDS_NONTREMOR_ITEMS = tuple(name for name in MDS_SCORES if name not in MDS_TREMOR_ITEMS)
SCALES: dict[str, Scale] = {
    name: (int(concept.minimum or 0), int(concept.maximum))
    for name, concept in (updrs.CONCEPTS | mds_updrs.CONCEPTS).items()
    if concept.step == 1 and concept.maximum is not None
} | {name: (0, 4 * len(scores)) for name, scores in MDS_SCORES.items()}
BODY_PARTS = {name: derivation.inputs for name in updrs.ITEMS for derivation in updrs.CONCEPTS[name].derivations}
BODY_PARTS |= {name: scores for name, scores in MDS_SCORES.items() if len(scores) > 1}


def source_columns(items: Collection[str]) -> list[str]:
    """The items, and the ratings by body part that may stand in for them."""
    return list(dict.fromkeys([*items, *(part for name in items for part in BODY_PARTS.get(name, ()))]))


@dataclass(frozen=True)
class Exams:
    """The rows of a table that rate at least one item."""

    items: list[str]
    rows: Ints
    ratings: Floats  # (exams, items)
    faults: dict[str, Bools]  # what is wrong, and in which rows of the table

    @classmethod
    def of(cls, table: pl.DataFrame, scales: Mapping[str, Scale | None]) -> Self:
        """Read the items that `scales` names."""
        items, known, faults, columns = list(scales), {**SCALES, **scales}, {}, []
        examined = np.zeros(table.height, dtype=bool)
        for name in items:
            parts = [part for part in BODY_PARTS.get(name, ()) if part in table.columns]
            values = numbers(table, [name, *parts])
            for column, source in zip(values.T, [name, *parts], strict=True):
                faults[f"{source} is outside its scale"] = off_scale(column, known[source])
            rating = values[:, 0]
            if parts and len(parts) == len(BODY_PARTS[name]):
                summed = values[:, 1:].sum(axis=1)
                faults[f"{name} is not the sum of its ratings"] = np.abs(rating - summed) > 0
                rating = np.where(np.isnan(rating), summed, rating)
            examined |= ~np.isnan(rating)
            columns.append(rating.clip(-1e30, 1e30).astype(np.float32))
        rows = np.flatnonzero(examined)
        ratings = np.empty((len(rows), len(items)), dtype=np.float32, order="F")  # whole numbers, in half the memory
        for position, column in enumerate(columns):
            ratings[:, position] = column[rows]
        return cls(items, rows, ratings, {text: mask for text, mask in faults.items() if mask.any()})  # type: ignore[arg-type]

    def values(self, names: Sequence[str]) -> Floats:
        return self.ratings[:, [self.items.index(name) for name in names]]

    def measures(self, exams: Ints) -> dict[str, Bools]:
        """Whether each of `exams` rates each item; exam -1 is none."""
        rated = (np.append(~np.isnan(column), False)[exams] for column in self.ratings.T)
        return dict(zip(self.items, rated, strict=True))
