"""Clinical domains in which states are described. In each, higher is worse."""

from collections.abc import Iterable

import polars as pl

from nigra.schemas.instruments.mds_updrs import PART_1_PATIENT, PART_1_RATER, PART_2, PART_3, PIGD_ITEMS


def _total(items: Iterable[str]) -> pl.Expr:
    return pl.sum_horizontal(list(items), ignore_nulls=False)


def _exam(*topics: str) -> pl.Expr:
    return _total(name for name, text in PART_3.items() if any(topic in text for topic in topics))


def _updrs(*numbers: int) -> pl.Expr:
    return _total(f"updrs_{number}" for number in numbers)


DOMAINS = {
    "MDS-UPDRS III": _total(PART_3),
    "Tremor": _exam("tremor"),
    "Bradykinesia": _exam("tapping", "hand movements", "pronation", "leg agility", "bradykinesia"),
    "Rigidity": _exam("rigidity"),
    "Gait and balance": _total(PIGD_ITEMS),
    "Speech and face": _exam("speech", "facial"),
    "MDS-UPDRS II": _total(PART_2),
    "Dependence": 100 - pl.col("schwab_england"),
    "MDS-UPDRS I": _total(PART_1_RATER | PART_1_PATIENT),
    "Cognitive impairment": 30 - pl.col("moca"),
    "Depression": pl.col("gds"),
    "Anxiety": _total(["stai_state", "stai_trait"]),
    "Autonomic symptoms": pl.col("scopa_aut"),
    "Sleepiness": pl.col("epworth"),
    "REM sleep behaviour": pl.col("rbdsq"),
    "UPDRS III": _updrs(*range(18, 32)),
    "UPDRS tremor": _updrs(20, 21),
    "UPDRS bradykinesia": _updrs(23, 24, 25, 26, 31),
    "UPDRS rigidity": _updrs(22),
    "UPDRS gait and balance": _updrs(27, 28, 29, 30),
}


def domain_scores(visits: pl.DataFrame) -> pl.DataFrame:
    """Each of the DOMAINS whose measures are columns of `visits`, null where any of them is missing."""
    columns = set(visits.columns)
    found = {name: score for name, score in DOMAINS.items() if columns.issuperset(score.meta.root_names())}
    return visits.select(**found).cast(pl.Float64).fill_nan(None)
