"""FHIR's structured dosage as the directions that a prescriber would write, for the LEDD engine to read."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from math import isclose
from typing import NamedTuple

from nigra.etl.emr.ndjson import Element, day, elements, first, found, texts
from nigra.etl.ledd.doses import Prescription, is_as_needed, read_dose
from nigra.etl.ledd.spelling import plain
from nigra.etl.ledd.tokens import tokens
from nigra.schemas.drugs import SCHEMES

_DAYS = {"s": 1 / 86400, "min": 1 / 1440, "h": 1 / 24, "d": 1, "wk": 7, "mo": 30.4375, "a": 365.25}
_UNIT_WORDS = {"hour": "h", "day": "d", "week": "wk", "month": "mo", "year": "a"}
_SLOTS = {"MORN": "morning", "WAKE": "waking", "NOON": "noon", "AFT": "afternoon", "EVE": "evening"}
_SLOTS |= {"NIGHT": "night", "MORN.early": "waking", "MORN.late": "mid-morning", "HS": "bedtime", "PHS": "bedtime"}
_SLOTS |= {
    f"{side}C{meal}": slot
    for side in ("", "A", "P")
    for meal, slot in zip("MDV", ("breakfast", "lunch", "dinner"), strict=True)
}
_SLOTS |= dict.fromkeys(["C", "AC", "PC"], "meals")
_CODES = {"AM": "morning", "PM": "evening", "BED": "bedtime", "WK": "weekly", "MO": "monthly"}
_MEASURES = r"mg|ug|mcg|g|ml|milligrams?|micrograms?"


class Course(NamedTuple):
    """Directions, and the days on which they start and stop where the dosage itself says so."""

    directions: str
    start: str = ""
    stop: str = ""


def courses(drug: str, dosages: Sequence[Element], start: str) -> Iterator[Course]:
    """A course for each period. Dosages of one period add up, unless they are steps of which the dates are unknown."""
    periods: dict[tuple[str, str, bool], list[Element]] = {}
    for dosage, bounds in _bounded(dosages, start):
        periods.setdefault((*bounds, _is_as_needed(dosage)), []).append(dosage)
    for (begins, ends, as_needed), parts in periods.items():
        slots = [texts(part, "timing.repeat.when", "timing.repeat.timeOfDay") for part in parts]
        is_split_day = all(slots) and len({slot for each in slots for slot in each}) == sum(map(len, slots))
        are_steps = len({first(part, "sequence") for part in parts}) > 1 and not is_split_day
        directions = [_directions(drug, part) for part in parts]
        if len(parts) > 1 and not any(map(_structured, parts)):
            directions = list(dict.fromkeys(directions))  # some systems repeat the whole text in each part
        text = (" then " if are_steps else " and ").join(directions)
        yield Course(f"as needed: {text}" if as_needed else text, begins, ends)
    if not dosages:
        yield Course("")


def days_in(duration: object) -> float | None:
    unit = first(duration, "code", "unit").lower().removesuffix("s")
    return _number(first(duration, "value")) * _DAYS.get(_UNIT_WORDS.get(unit, unit or "d"), 0) or None


def later(start: str, days: float) -> str:
    """The day so many days on, or nothing if `start` is no whole date."""
    try:
        return (date.fromisoformat(start) + timedelta(days=round(days))).isoformat()
    except ValueError, OverflowError:
        return ""


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"\d{1,9}(\.\d+)?", text) else 0.0


def _bounded(dosages: Sequence[Element], start: str) -> Iterator[tuple[Element, tuple[str, str]]]:
    """Each dosage with its dates. A step begins on the day after the one before it ends."""
    steps: dict[float, list[Element]] = {}
    for dosage in dosages:
        steps.setdefault(_number(first(dosage, "sequence")), []).append(dosage)
    follows = ""
    for _, step in sorted(steps.items()):
        ends = []
        for dosage in step:
            begins = day(dosage, "timing.repeat.boundsPeriod.start") or follows
            days = days_in(next(iter(elements(dosage, "timing.repeat.boundsDuration")), None))
            ends.append(
                day(dosage, "timing.repeat.boundsPeriod.end") or (later(begins or start, days - 1) if days else "")
            )
            yield dosage, (begins, ends[-1])
        follows = later(max(ends), 1) if all(ends) else follows


def _is_as_needed(dosage: Element) -> bool:
    is_flagged = True in found(dosage, "asNeededBoolean") + found(dosage, "asNeeded")
    has_reason = bool(found(dosage, "asNeededCodeableConcept") or found(dosage, "asNeededFor"))
    return is_flagged or has_reason or is_as_needed(plain(first(dosage, "text")[:1000]))


def _directions(drug: str, dosage: Element) -> str:
    """The structure where it is whole and the text does not gainsay it, else the text, else both together."""
    written, dose, timing = first(dosage, "text"), _dose(dosage), _timing(dosage)
    if not written or not (dose or timing):
        return written or _structured(dosage)
    by_text, by_structure = (
        read_dose(Prescription(drug, directions=each), SCHEMES[0]).daily_mg for each in (written, _structured(dosage))
    )
    if by_text and by_structure and not isclose(by_text, by_structure, rel_tol=0.01):
        is_dosed = any(token.kind in ("count", "amount", "number", "whole_day") for token in tokens(plain(written)))
        if timing and dose:
            return f"{written} or {dose} {timing}" if is_dosed else f"{dose} {timing}"
        return written if is_dosed else f"{dose} {written} {timing}"
    if by_text and (by_structure or not dose):
        return written
    if dose and timing and not any(token.kind == "unclear" for token in tokens(plain(written[:1000]))):
        return f"{dose} {timing}"
    return f"{dose} {written} {timing}".strip()


def _structured(dosage: Element) -> str:
    dose, timing = _dose(dosage), _timing(dosage)
    return f"{dose or '1 tablet'} {timing}" if timing else dose


def _quantity(quantity: Element) -> str:
    units = [unit for unit in texts(quantity, "code", "unit") if re.fullmatch(f"(?i)({_MEASURES})(/\\w+)?", unit)]
    if first(quantity, "comparator") or not _number(first(quantity, "value")):
        return "? tablet"
    return f"{first(quantity, 'value')} {units[0] if units else 'tablet'}"


def _dose(dosage: Element) -> str:
    holder = next(iter(elements(dosage, "doseAndRate")), dosage)  # before R4, the dose lay on the dosage itself
    if rates := elements(holder, "rateQuantity"):
        length, unit = (first(dosage, f"timing.repeat.{key}") for key in ("duration", "durationUnit"))
        hours = _number(length) * _DAYS.get(unit, 0) * 24
        return f"{_quantity(rates[0])} for {hours:g} h" if hours else "titrated by a pump"
    if found(holder, "rateRatio") or found(holder, "rateRange"):
        return "titrated by a pump"
    if found(holder, "doseRange"):
        ends = (_quantity(end) for path in ("low", "high") for end in elements(holder, f"doseRange.{path}"))
        return "up to " + " or ".join(ends)
    return next(map(_quantity, elements(holder, "doseQuantity")), "")


def _timing(dosage: Element) -> str:
    repeat = next(iter(elements(dosage, "timing.repeat")), {})
    frequency, period = _number(first(repeat, "frequency")), _number(first(repeat, "period"))
    days = period * _DAYS.get(first(repeat, "periodUnit"), 0)
    if _number(first(repeat, "frequencyMax")) > frequency or _number(first(repeat, "periodMax")) > period:
        return "up to a range of times"
    if first(repeat, "count") == "1":
        return "once"
    events = [_SLOTS.get(event, "other") for event in texts(repeat, "when")]
    slots = [time[:5] for time in texts(repeat, "timeOfDay")] or events
    weekdays = " ".join(texts(repeat, "dayOfWeek"))
    if days and not (weekdays and days > 1):
        is_each_slot = frequency <= 1 and days == 1 and slots and "meals" not in slots
        if not is_each_slot:
            rate = (frequency or 1) / days
            every = f"{frequency or 1:g} times a day every {days:g} days" if days > 1 else f"{rate:g} times a day"
            return f"{every if days > 1 or rate.is_integer() else f'every {24 / rate:g} hours'} {weekdays}".strip()
    if slots or weekdays:
        return f"{', '.join(slots)} {weekdays}".strip()
    code = first(dosage, "timing.code.coding.code")
    return _CODES.get(code) or (
        code if tokens(plain(code)) and code[0].isalpha() else first(dosage, "timing.code.text")
    )
