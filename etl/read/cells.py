"""What a cell means in the role that a mapping gives it. A bad cell becomes a finding and costs nothing else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from nigra.etl.findings import Finding
from nigra.etl.read.dates import read_date
from nigra.etl.read.numbers import NOT_A_NUMBER, read_number, split_suffix
from nigra.etl.read.recognise import matches
from nigra.schemas.concept import Concept
from nigra.schemas.mapping import Mapping, Origin
from nigra.schemas.vocabulary import CODED_ROLES, UNCLEAR_STATE

type Value = str | float | bool | None
type Reader = Callable[[str], Value | Finding]

_MISSING = frozenset(["", ".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"])
_NOT_IDS = _MISSING - {"na"} | {"total", "totals", "sum", "mean", "average"}  # NA can be initials
_NOT_IDS |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
_GROUPED = re.compile(r"[1-9]\d{0,2}([, ]\d{3})+")
_WHOLE = re.compile(r"^(\d+)[.,]00?$")
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+")
_DENOMINATOR = re.compile(r"(?:/|(?:out )?of) ?(\d+)", re.IGNORECASE)
_SPELLINGS = {
    "mg/day": ("mg", "mg/d"),
    "years": ("year", "yrs", "yr", "y"),
    **{unit: (unit.removesuffix("s"),) for unit in ("months", "weeks", "days")},
}
_YOUNGEST_AGE = 15  # settles the century of a two-digit year of birth

UNRATED = Finding("ignored", "unrated", "marked as not rated, so it is missing")
UNKNOWN_CODE = Finding("rejected", "unknown_code", "a value that the mapping has no code for")
NOT_A_DATE = Finding("rejected", "not_a_date", "not a date with at least a month")
ROUNDED_ID = Finding("rejected", "rounded_id", "an id that a spreadsheet rounded; export the column as text")
OTHER_DENOMINATOR = Finding(
    "rejected", "other_denominator", "not out of its scale's maximum, so it may be a short form or a date"
)
FRACTION = Finding("rejected", "fraction", "a fraction and not a percent; give the column scale = 100")

LIMITS = {
    **dict.fromkeys(["age", "baseline_age"], Concept(unit="years", minimum=0, maximum=120)),
    "education_years": Concept(unit="years", minimum=0, maximum=40),
    "ledd": Concept(unit="mg/day", minimum=0, maximum=10_000),
    "daily_mg": Concept(unit="mg/day", minimum=0),
    "strength_mg": Concept(unit="mg", minimum=0),
    **dict.fromkeys(["units_per_dose", "doses_per_day"], Concept(minimum=0)),
}
_DURATIONS = {unit: Concept(unit=unit) for unit in ("days", "weeks", "months", "years")}
TIME_ROLES = (
    *("time", "baseline", "birth", "diagnosis", "death", "treatment_start", "dbs"),
    *("start", "stop", "prefer_latest"),
)


def whole(text: str) -> str:
    """`text` without the `.0` that spreadsheets and data frames put on whole numbers."""
    return text if text.isdigit() else _WHOLE.sub(r"\1", text)


def is_unit(text: str, unit: str) -> bool:
    """Whether `text` is `unit`, in any letter case and spacing."""
    return text.lower().replace(" ", "") in (unit.lower().replace(" ", ""), *_SPELLINGS.get(unit, ()))


def _suffix_fault(suffix: str, concept: Concept) -> Finding | None:
    """What is wrong with the text after a number, which may be only the concept's own unit or maximum."""
    if concept.unit and is_unit(suffix, concept.unit):
        return None
    if concept.unit in (None, "%") and concept.maximum and (denominator := _DENOMINATOR.fullmatch(suffix)):
        return None if float(denominator[1]) == concept.maximum else OTHER_DENOMINATOR
    if concept.unit and (suffix[0].isalpha() or suffix[0] == "%"):
        return Finding("rejected", "other_unit", f"not in {concept.unit}, and units are never converted")
    return NOT_A_NUMBER


def identifier(text: str) -> Value | Finding:
    """An id as it was before a spreadsheet took it for a number."""
    if text.isdigit():
        return text
    if text.casefold() in _NOT_IDS:
        return None
    if _GROUPED.fullmatch(text):
        return re.sub(r"\D", "", text)
    return ROUNDED_ID if _ROUNDED.fullmatch(text) else whole(text)


def _decoded(text: str, origin: Origin) -> Value:
    for exact in (True, False):
        for code, meaning in origin.codes.items():
            if code.casefold() == whole(text).casefold() if exact else matches(whole(text), [code]):
                return meaning
    return None


@dataclass(frozen=True)
class CellReaders:
    """The readers for one file, whose way of writing numbers and dates is settled."""

    file: str
    mapping: Mapping
    unrated: tuple[str, ...]
    decimal: str | None
    date_order: str

    def is_missing(self, text: str) -> bool:
        return text.casefold() in _MISSING or (
            bool(self.mapping.missing) and matches(whole(text), self.mapping.missing)
        )

    def for_role(self, role: str, origin: Origin) -> Reader:
        if role in CODED_ROLES:
            return self._word(role, origin)
        if role in LIMITS:
            return self._through_codes(origin, lambda text: self._on_scale(text, LIMITS[role], origin))
        if role in TIME_ROLES:
            return self._through_codes(origin, lambda text: self._time(text, role, origin))
        if role == "participant":
            return identifier
        return self._through_codes(origin, whole)

    def for_measure(self, concept: Concept, origin: Origin) -> Reader:
        def read(text: str) -> Value | Finding:
            is_unrated = self.unrated and matches(whole(text), self.unrated)
            return UNRATED if is_unrated else self._on_scale(text, concept, origin)

        return self._through_codes(origin, read)

    def _word(self, role: str, origin: Origin) -> Reader:
        read = self._through_codes(origin, lambda text: CODED_ROLES[role].get(whole(text).casefold(), UNKNOWN_CODE))
        if role != "med_state" or _decoded("unknown", origin) is not None:
            return read
        # Only a mapping's codes can mean "treated, in an unknown state". A clinic's own word says less.
        return lambda text: UNCLEAR_STATE if (state := read(text)) == text.casefold() == "unknown" else state

    def _on_scale(self, text: str, concept: Concept, origin: Origin) -> float | Finding:
        value = self._number(text, origin)
        if isinstance(value, float):
            value *= origin.scale
        elif value is NOT_A_NUMBER:  # with its unit or its maximum, a number is on the concept's scale already
            number, suffix = split_suffix(text)
            value = (suffix and _suffix_fault(suffix, concept)) or self._number(number, origin)
        if isinstance(value, Finding):
            return value
        low, high, step = concept.minimum, concept.maximum, concept.step
        is_off_step = step and abs(value / step - round(value / step)) > 1e-9
        if is_off_step or (low is not None and value < low) or (high is not None and value > high):
            words = {"from": low, "to": high, "in steps of": step}
            limits = " ".join(f"{word} {limit:g}" for word, limit in words.items() if limit is not None)
            return Finding("rejected", "out_of_range", f"not on its scale, which runs {limits}")
        return FRACTION if concept.is_never_a_fraction and 0 < value <= 1 else value

    def _through_codes(self, origin: Origin, read: Reader) -> Reader:
        def read_coded(text: str) -> Value | Finding:
            if self.is_missing(text) and not any(code.casefold() == text.casefold() for code in origin.codes):
                return None
            meaning = _decoded(text, origin) if origin.codes else None
            return None if meaning == "" else read(text if meaning is None else str(meaning))

        return read_coded

    def _number(self, text: str, origin: Origin) -> float | Finding:
        return read_number(text, self.decimal, f"Column {origin.column} of {self.file}")

    def _time(self, text: str, role: str, origin: Origin) -> float | Finding:
        if role == "prefer_latest":
            return self._moment(text, origin)
        if self.mapping.time_unit != "date":
            return self._on_scale(text, _DURATIONS[self.mapping.time_unit], origin)
        is_birth = role == "birth"
        when = read_date(text, self.date_order, date.today().year + (-_YOUNGEST_AGE if is_birth else 5))
        if when is None or (when.precision == "year" and role not in ("birth", "diagnosis")):
            return NOT_A_DATE
        return float(when.ticks(self.mapping.month_only))

    def _moment(self, text: str, origin: Origin) -> float | Finding:
        """A date with its time of day, or a number, as something to sort by."""
        when = None if text.replace(".", "", 1).isdigit() else read_date(text, self.date_order, date.today().year + 5)
        if when is None:
            return self._number(text, origin)
        clock = re.search(r"(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?", text.casefold())
        hours, minutes, seconds, half = clock.groups() if clock else ("0", "0", None, None)
        hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
        return when.ticks(month_only=False) + (hour + int(minutes) / 60 + int(seconds or 0) / 3600) / 24
