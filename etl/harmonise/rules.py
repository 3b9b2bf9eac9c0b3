"""The scoring rules that the concept dictionary names. Each gives null where an item that it needs is unrated."""

from collections.abc import Callable, Sequence

import polars as pl

type Items = Sequence[pl.Expr]

REPORTED = pl.col("reported")  # the source's own total, if it has one
FACTS = ("low_education", "is_patient")  # what the rules may ask of a person


def _sum(items: Items) -> pl.Expr:
    return pl.sum_horizontal(items, ignore_nulls=False)


def _num_answered(items: Items) -> pl.Expr:
    return pl.sum_horizontal(item.is_not_null() for item in items)


def _any(items: Items) -> pl.Expr:
    return (_sum(items) > 0).cast(pl.Float64)


def _moca(items: Items) -> pl.Expr:
    """Twelve years of education or fewer earn a point. If they are unknown, the source's total may tell."""
    raw = _sum(items)
    point = pl.coalesce(
        pl.col("low_education").cast(pl.Float64), pl.when((REPORTED - raw).is_in([0.0, 1.0])).then(REPORTED - raw)
    )
    return pl.when(raw == 30).then(raw).otherwise(raw + point)


def _scopa_aut(items: Items) -> pl.Expr:
    """Items 22 and 23 are for men and 24 and 25 for women, so one pair is empty or not applicable."""
    return _sum(items[:21]) + pl.max_horizontal(_sum(items[21:23]), _sum(items[23:]))


def _quip(items: Items) -> pl.Expr:
    return _sum([*(_any(items[first : first + 2]) for first in range(0, 8, 2)), *items[8:]])


def _first_over_best_other(items: Items) -> pl.Expr:
    return pl.when(_sum(items[1:]) > 0).then(items[0] / pl.max_horizontal(items[1:]))


def _sum_until_stopped(items: Items) -> pl.Expr:
    """The test ends at the first length with all three trials failed, and the items after that are empty."""
    lengths = [_sum(items[first : first + 3]) for first in range(0, len(items), 3)]
    endings = [pl.when(length == 0).then(_sum(lengths[: number + 1])) for number, length in enumerate(lengths)]
    return pl.coalesce(_sum(lengths), *reversed(endings), REPORTED)


def _goetz(items: Items) -> pl.Expr:
    """Half stages go with the stage below. Stage 0 has no formula."""
    total, stage = items
    converted = (
        pl.when(stage >= 4).then(1.1 * total + 7.5).when(stage >= 3).then(1.2 * total + 1).otherwise(1.2 * total + 2.3)
    )
    return pl.when("is_patient", stage >= 1).then(converted)


RULES: dict[str, Callable[[Items], pl.Expr]] = {
    "sum": _sum,
    "mean": lambda items: _sum(items) / len(items),
    "sum_or_reported": lambda items: pl.coalesce(_sum(items), REPORTED),  # the source imputes a missing item or two
    "sum_of_half": lambda items: pl.when(_num_answered(items) == len(items) // 2).then(pl.sum_horizontal(items)),
    "sum_until_stopped": _sum_until_stopped,
    "first_less_others": lambda items: items[0] - _sum(items[1:]),
    "first_over_best_other": _first_over_best_other,
    "moca": _moca,
    "scopa_aut": _scopa_aut,
    "rbdsq": lambda items: _sum(items[:12]) + _any(items[12:]),
    "quip": _quip,
    "goetz": _goetz,
    "hentz": lambda items: pl.when("is_patient").then(items[0] + 7),
}
