"""How much of a product its directions add up to in a day. A frequency is never assumed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isclose, prod

from nigra.etl.ledd.products import Product, UnclearError, with_strength
from nigra.etl.ledd.tokens import Kind, Token

_QUANTITIES = ("amount", "count", "ml", "number")
_KIND_OF_UNIT: dict[str, Kind] = {"ml": "ml", "mg": "amount", "units": "count"}
_MOST_UNITS = 6  # in one dose; a larger bare number is not a count


@dataclass
class _Clause:
    """One quantity and when it is taken, as in "2 tablets at night"."""

    quantities: list[Token] = field(default_factory=list)
    timings: list[Token] = field(default_factory=list)


def daily_mg(product: Product, directions: Sequence[Token]) -> float:
    """The mg a day of `product` that `directions` call for."""
    if any(token.kind == "unclear" for token in directions):
        raise UnclearError("its directions give a range, a condition or a changing dose")
    totals = [token.values[0] for token in directions if token.kind == "total"]
    if totals:
        if len(directions) > 1:
            raise UnclearError("it gives a daily total beside other directions")
        return totals[0]
    whole_days = [token for token in directions if token.kind == "whole_day"]
    total = sum(_mg(product, Token(_KIND_OF_UNIT[token.detail], token.values)) for token in whole_days)
    rest = [token for token in directions if token.kind != "whole_day"]
    if whole_days and all(token.kind == "daily" for token in rest):
        return total
    return total + sum(_dose(product, clause) * _doses_a_day(product, clause) for clause in _clauses(rest))


def _clauses(directions: Sequence[Token]) -> list[_Clause]:
    # In "100 mg x 2 tid", the 2 counts tablets.
    directions = [
        Token("count", token.values) if token.kind == "times" and position + 1 < len(directions) else token
        for position, token in enumerate(directions)
    ]
    clauses = [_Clause()]
    is_timing_first = bool(directions) and directions[0].kind == "slot" and directions[-1].kind in _QUANTITIES
    for token in directions:
        is_quantity = token.kind in _QUANTITIES
        if (clauses[-1].quantities and not is_quantity) if is_timing_first else (clauses[-1].timings and is_quantity):
            clauses.append(_Clause())
        (clauses[-1].quantities if is_quantity else clauses[-1].timings).append(token)
    return clauses


def _mg(product: Product, quantity: Token) -> float:
    if quantity.kind == "amount":
        return with_strength(product, [quantity]).mg or 0.0
    if product.mg is None:
        raise UnclearError("its strength is not stated")
    if (quantity.kind == "ml") != (product.per == "mL"):
        raise UnclearError("its dose and its strength are in different measures")
    if quantity.kind == "number" and quantity.values[0] > _MOST_UNITS:
        raise UnclearError("a number in it has no unit")
    return quantity.values[0] * product.mg


def _dose(product: Product, clause: _Clause) -> float:
    stated = [_mg(product, quantity) for quantity in clause.quantities or [Token("count", (1,))]]
    if len({quantity.kind for quantity in clause.quantities}) < len(clause.quantities):
        raise UnclearError("it gives two doses for one time")
    if not all(isclose(mg, stated[0]) for mg in stated):
        raise UnclearError("its count and its amount disagree")
    return stated[0]


def _doses_a_day(product: Product, clause: _Clause) -> float:
    def values(*kinds: str) -> set[float]:
        return {token.values[0] for token in clause.timings if token.kind in kinds}

    if not clause.timings:
        if product.form == "patch":
            return 1
        raise UnclearError("its frequency is not stated")
    if any(
        token.kind == "times" and (len(clause.timings) > 1 or token == ("times", (1,), "")) for token in clause.timings
    ):
        raise UnclearError("it is for a set number of doses, not a daily rate")
    slots = {token.detail for token in clause.timings if token.kind == "slot"}
    rates = values("rate", "times") | ({len(slots)} if slots else set())
    has_meals = any(token.kind == "meals" for token in clause.timings)
    if len({slot.isalpha() for slot in slots}) > 1 or (
        has_meals and (slots or all(token.kind == "meals" for token in clause.timings))
    ):
        raise UnclearError("its times of day cannot be counted")
    if len(rates) > 1 or len(values("days")) > 1:
        raise UnclearError("its frequencies disagree")
    return prod(rates) * prod(values("days"))
