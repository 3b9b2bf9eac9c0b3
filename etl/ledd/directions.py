"""How much of a product its directions add up to in a day. A frequency is never assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isclose, prod

from nigra.etl.ledd.products import Product, UnclearError, may_be_sum, with_strength
from nigra.etl.ledd.tokens import Kind, Token
from nigra.schemas.drugs import CLASSES, PRAMIPEXOLE_SALT, TRIPLE

NO_FREQUENCY = "its frequency is not stated"

_QUANTITIES = ("amount", "count", "ml", "number")
_KIND_OF_UNIT: dict[str, Kind] = {"ml": "ml", "mg": "amount", "units": "count"}
_MOST_UNITS = 6  # in one dose; a larger bare number is not a count
_MOST_UNITS_A_DAY = 24
_MEALS = 3
_INHALED_CAPSULE_MG = 42
_CASSETTES_ML = (47, 100)


@dataclass
class _Clause:
    """One quantity and when it is taken, as in "2 tablets at night"."""

    quantities: list[Token] = field(default_factory=list)
    timings: list[Token] = field(default_factory=list)


def _of(tokens: Sequence[Token], *kinds: str) -> list[Token]:
    return [token for token in tokens if token.kind in kinds]


def _without(tokens: Sequence[Token], *kinds: str) -> list[Token]:
    return [token for token in tokens if token.kind not in kinds]


def daily_mg(product: Product, directions: Sequence[Token]) -> float:
    """The mg a day of `product` that `directions` call for."""
    if _of(directions, "unclear", "negated"):
        raise UnclearError("its directions give a range, a condition or a changing dose")
    if is_by_supply(product, directions):
        units = _of(directions, "supply")[0].values[0]
        if units > _MOST_UNITS_A_DAY:
            raise UnclearError("its quantity is not a number of tablets")
        return _mg(product, Token("count", (units,)))
    rest = _without(directions, "supply", "total")
    totals = {token.values[0] for token in _of(directions, "total")}
    if not totals:
        return _as_directed(product, rest)
    if any(may_be_sum(product, total) for total in totals):
        raise UnclearError("its daily total could be of levodopa or of both ingredients")
    if _of(rest, *_QUANTITIES, "whole_day") or (_of(rest, "rate", "slot", "days") and not _of(rest, "divided")):
        totals.add(round(_as_directed(product, rest), 6))
    if len(totals) > 1:
        raise UnclearError("its daily total is not that of its other directions")
    return totals.pop()


def is_by_supply(product: Product, directions: Sequence[Token]) -> bool:
    """Whether only the quantity dispensed tells the dose. It does not for a patch, a liquid or a pump."""
    is_counted = product.per == "unit" and product.form not in (
        "injection_or_infusion",
        "intestinal_gel",
        "oral_liquid",
    )
    is_timed = _of(directions, "total", "whole_day", "rate", "times", "daily", "slot", "days")
    return is_counted and bool(_of(directions, "supply")) and not is_timed


def morning_mg(product: Product, directions: Sequence[Token]) -> float:
    """A pump's morning dose."""
    if not _of(directions, "whole_day"):
        raise UnclearError("its morning dose and its rate must be given apart")
    clauses = _clauses(_without(directions, "whole_day", "supply", "total"))
    return sum(_dose(product, each) for each in clauses if any(token.detail == "morning" for token in each.timings))


def timing(product: Product, directions: Sequence[Token]) -> str:
    """The times of day of a prescription that covers only a part of the day, and so may add to another."""
    slots = _of(directions, "slot")
    is_whole_day = sum(slot.values[0] for slot in slots) > 2 or any(
        rate.values[0] > 1 for rate in _of(directions, "rate")
    )
    is_taken_once = product.form == "patch" or (
        CLASSES.get(product.drug) == "MAO-B inhibitor" and product.drug != "selegiline"
    )
    return "" if is_whole_day or is_taken_once else " ".join(sorted(slot.detail for slot in slots))


def _as_directed(product: Product, directions: Sequence[Token]) -> float:
    if divided := _of(directions, "divided"):
        before = directions[: directions.index(divided[0])]
        if (
            _of(before, "rate", "slot", "times")
            or _of(directions, "days")
            or _of(directions[len(before) :], *_QUANTITIES)
        ):
            raise UnclearError("it is not clear what is divided")
        if _of(directions, "daily", "rate"):
            return _dose(product, _Clause(_of(before, *_QUANTITIES)))
    whole_days = _of(directions, "whole_day")
    total = sum(_mg(product, Token(_KIND_OF_UNIT[token.detail], token.values)) for token in whole_days)
    rest = _without(directions, "whole_day", "divided")
    if whole_days and not _without(rest, "daily", "meals", "and"):
        return total
    clauses = _clauses(rest)
    if whole_days and not all(clause.quantities and not _of(clause.timings, "days") for clause in clauses):
        raise UnclearError("its frequencies disagree")
    return total + sum(_dose(product, clause) * _doses_a_day(product, clause.timings) for clause in clauses)


def _clauses(directions: Sequence[Token]) -> list[_Clause]:
    if [token.kind for token in directions[-2:]] == ["slot", "and"]:
        raise UnclearError("its times of day cannot be counted")  # the last of them was not understood
    directions = list(_joined(directions))
    clauses = [_Clause()]
    is_timing_first = bool(directions) and directions[0].kind == "slot" and directions[-1].kind in _QUANTITIES
    for token in directions:
        is_quantity = token.kind in _QUANTITIES
        if (clauses[-1].quantities and not is_quantity) if is_timing_first else (clauses[-1].timings and is_quantity):
            clauses.append(_Clause())
        (clauses[-1].quantities if is_quantity else clauses[-1].timings).append(token)
    if len(clauses) > 1 and not is_timing_first and not clauses[0].quantities and not _of(directions, "and"):
        # "tid, 2 tablets each time" is one clause, and "tid, 2 tablets at night" may be either one or two.
        if len(clauses) > 2 or clauses[1].timings:
            raise UnclearError("it is not clear which dose goes with which time")
        return [_Clause(clauses[1].quantities, clauses[0].timings)]
    if len(clauses) > 1 and _of(directions, "days"):
        raise UnclearError("it is not clear which dose goes with which days")
    return clauses


def _joined(directions: Sequence[Token]) -> Iterator[Token]:
    """`directions` with "and" only where it follows a timing. In "100 mg x 2 tid", the 2 counts tablets."""
    for position, token in enumerate(directions):
        before, after = _without(directions[:position], "and"), directions[position + 1 :]
        if token.kind == "times" and after and after[0].kind not in ("and", *_QUANTITIES):
            yield Token("count", token.values)
        elif token.kind != "and" or (before and after and before[-1].kind not in _QUANTITIES):
            yield token
        elif before and after and after[0].kind in _QUANTITIES and before[-1].kind != after[0].kind:
            raise UnclearError("it gives two doses for one time")


def _mg(product: Product, quantity: Token) -> float:
    is_large = quantity.kind == "number" and quantity.values[0] > _MOST_UNITS
    if quantity.kind == "amount" or (is_large and product.mg is None):
        return _amount(product, quantity)
    if product.mg is None:
        raise UnclearError("its strength is not stated")
    if (quantity.kind == "ml") != (product.per == "mL"):
        raise UnclearError("its dose and its strength are in different measures")
    if is_large:
        raise UnclearError("a number in it has no unit")
    if product.form == "intestinal_gel" and quantity.values[0] in _CASSETTES_ML:
        raise UnclearError("what a cassette holds is not the dose that is given")
    return quantity.values[0] * product.mg


def _amount(product: Product, amount: Token) -> float:
    """A dose in mg, read in the light of the product's strength."""
    mg, strength = amount.values[0], product.mg
    if strength and len(amount.values) == 1 and amount.detail != "h":
        if product.drug == "pramipexole":
            if PRAMIPEXOLE_SALT.get(strength) == mg or PRAMIPEXOLE_SALT.get(mg) == strength:
                return strength  # the same tablet, as salt and as base
            if not isclose(4 * mg / strength, round(4 * mg / strength)):
                raise UnclearError("its dose could be of pramipexole's base or of its salt")
        if product.drug == TRIPLE and mg == 200 != strength and product.per == "unit":
            raise UnclearError("its dose could be that of its entacapone")
        if product.is_combination and mg % strength == 0 and not may_be_sum(product, mg):
            return mg
    dosed = with_strength(product, [amount])
    if dosed.per == "mL" or (dosed.form != product.form and product.drug == "levodopa" and strength):
        raise UnclearError("its dose and its strength are in different measures")
    if dosed.form != product.form and not strength:
        raise UnclearError("its dose is a strength of another release form than its name gives")
    return dosed.mg or 0.0


def _dose(product: Product, clause: _Clause) -> float:
    if product.form == "inhaled" and not clause.quantities and product.mg == _INHALED_CAPSULE_MG:
        raise UnclearError("a dose is two capsules, but it does not say how many are taken")
    stated = [_mg(product, quantity) for quantity in clause.quantities or [Token("count", (1,))]]
    if len({quantity.kind for quantity in clause.quantities}) < len(clause.quantities):
        raise UnclearError("it gives two doses for one time")
    if not all(isclose(mg, stated[0]) for mg in stated):
        raise UnclearError("its count and its amount disagree")
    return stated[0]


def _doses_a_day(product: Product, timings: Sequence[Token]) -> float:
    if not _without(timings, "and"):
        if product.form == "patch" or product.per == "24h":
            return 1
        raise UnclearError(NO_FREQUENCY)
    if any(len(_without(timings, "and")) > 1 or token == ("times", (1,), "") for token in _of(timings, "times")):
        raise UnclearError("it is for a set number of doses, not a daily rate")
    days = {token.values[0] for token in _of(timings, "days")}
    if len(days) > 1:
        raise UnclearError("its frequencies disagree")
    return _in_a_day(timings) * prod(days)


def _in_a_day(timings: Sequence[Token]) -> float:
    rate, num_slots = _rate(timings), _num_slots(timings)
    kinds = [token.kind for token in timings]
    has_meals = "meals" in kinds
    if not num_slots:
        is_each_meal = any(" " in token.detail for token in _of(timings, "meals"))
        if rate is None and (is_each_meal or (has_meals and not _of(timings, "daily", "days"))):
            raise UnclearError("its times of day cannot be counted")
        return 1 if rate is None else rate
    lead = kinds[: kinds.index("slot")]
    if has_meals and rate == _MEALS + num_slots:  # qid, before meals and at bedtime
        return _MEALS + num_slots
    if lead[-1:] == ["and"] and (rate or ("daily" in lead and not has_meals)):  # tid and at bedtime
        if any(token.detail == "interval" for token in timings) or {"rate", "daily"}.isdisjoint(lead):
            raise UnclearError("its times of day cannot be counted")
        return (rate or 1) + num_slots
    if has_meals and rate != num_slots and "and" in kinds:
        raise UnclearError("its times of day cannot be counted")
    if rate not in (None, num_slots):
        raise UnclearError("its frequencies disagree")
    return num_slots


def _rate(timings: Sequence[Token]) -> float | None:
    """The doses a day that are stated. A count of doses settles an interval, which need not run through the night."""
    rates = _of(timings, "rate", "times")
    by_interval = {token.values[0] for token in rates if token.detail == "interval"}
    counted = {token.values[0] for token in rates if token.detail != "interval"}
    if by_interval and not counted and 1 < _num_slots(timings) <= min(by_interval) and not _of(timings, "and"):
        counted = {_num_slots(timings)} if _num_slots(timings) > 2 else set()
    if len(counted) > 1 or len(by_interval) > 1 or max(counted, default=0) > min(by_interval, default=float("inf")):
        raise UnclearError("its frequencies disagree")
    if _of(timings, "awake") and not counted:
        raise UnclearError("its waking hours are not stated")
    return next(iter(counted or by_interval), None)


def _num_slots(timings: Sequence[Token]) -> float:
    slots = {token.detail: token.values[0] for token in _of(timings, "slot")}
    named = {slot for slot in slots if slot.isalpha()}
    clocks = slots.keys() - named
    if clocks and named and (named != {"noon"} or any(clock.startswith("12") for clock in clocks)):
        raise UnclearError("its times of day cannot be counted")  # "at bedtime, 10 pm" is one dose or two
    return sum(slots.values())
