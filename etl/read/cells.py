"""What a cell means in the role that a mapping gives it. A bad cell becomes a finding and costs nothing else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from nigra.etl.findings import Finding
from nigra.etl.read.dates import read_date
from nigra.etl.read.numbers import read_number
from nigra.etl.read.recognise import matches
from nigra.schemas.concept import Concept
from nigra.schemas.mapping import Mapping, Origin
from nigra.schemas.vocabulary import CODED_ROLES

type Value = str | float | bool | None
type Reader = Callable[[str], Value | Finding]

_MISSING = frozenset(["", ".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"])
_NOT_IDS = _MISSING - {"na"} | {"total", "totals", "sum", "mean", "average"}  # NA can be initials
_GROUPED = re.compile(r"[1-9]\d{0,2}([, ]\d{3})+")
_WHOLE = re.compile(r"^(\d+)[.,]00?$")
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+")
_YOUNGEST_AGE = 15  # settles the century of a two-digit year of birth

UNRATED = Finding("ignored", "unrated", "marked as not rated, so it is missing")
UNKNOWN_CODE = Finding("rejected", "unknown_code", "a value that the mapping has no code for")
NOT_A_DATE = Finding("rejected", "not_a_date", "not a date with at least a month")
ROUNDED_ID = Finding("rejected", "rounded_id", "an id that a spreadsheet rounded; export the column as text")

LIMITS = {
    "age": Concept(minimum=0, maximum=120),
    "baseline_age": Concept(minimum=0, maximum=120),
    "education_years": Concept(minimum=0, maximum=40),
    "ledd": Concept(minimum=0, maximum=10_000),
    **dict.fromkeys(["strength_mg", "units_per_dose", "doses_per_day", "daily_mg"], Concept(minimum=0)),
}
TIME_ROLES = (
    "time",
    "baseline",
    "birth",
    "diagnosis",
    "death",
    "treatment_start",
    "dbs",
    "start",
    "stop",
    "prefer_latest",
)


def whole(text: str) -> str:
    """`text` without the `.0` that spreadsheets and data frames put on whole numbers."""
    return text if text.isdigit() else _WHOLE.sub(r"\1", text)


def _identifier(text: str) -> Value | Finding:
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
            return self._through_codes(origin, lambda text: CODED_ROLES[role].get(whole(text).casefold(), UNKNOWN_CODE))
        if role in LIMITS:
            return self.for_concept(LIMITS[role], origin)
        if role in TIME_ROLES:
            return self._through_codes(origin, lambda text: self._time(text, role, origin))
        if role == "participant":
            return _identifier
        return self._through_codes(origin, whole)

    def for_concept(self, concept: Concept, origin: Origin) -> Reader:
        low, high, step = concept.minimum, concept.maximum, concept.step
        limits = [
            f"{word} {limit:g}"
            for word, limit in (("from", low), ("to", high), ("in steps of", step))
            if limit is not None
        ]
        out_of_range = Finding("rejected", "out_of_range", f"not on its scale, which runs {' '.join(limits)}")

        def read(text: str) -> Value | Finding:
            if self.unrated and matches(whole(text), self.unrated):
                return UNRATED
            value = self._number(text.removesuffix(concept.unit or "").strip(), origin)
            if isinstance(value, Finding):
                return value
            value *= origin.scale
            is_off_step = step and abs(value / step - round(value / step)) > 1e-9
            is_outside = (low is not None and value < low) or (high is not None and value > high)
            return out_of_range if is_off_step or is_outside else value

        return self._through_codes(origin, read)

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
            value = self._number(text, origin)
            return value if isinstance(value, Finding) else value * origin.scale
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
