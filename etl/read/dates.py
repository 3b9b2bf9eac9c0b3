"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Literal

from nigra.errors import InputError

_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_CLOCK = re.compile(r"(,? |t)\d{1,2}:\d\d.*$")
_EXCEL_EPOCH = date(1899, 12, 30)
_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class When:
    """A date, or the middle of the month or year when that is all that was written."""

    day: date
    precision: Literal["day", "month", "year"] = "day"

    def ticks(self, month_only: bool) -> float:
        """Months or days since the start of 1970."""
        return (self.day.year - 1970) * 12 + self.day.month - 1 if month_only else (self.day - date(1970, 1, 1)).days


def _parts(text: str) -> list[str]:
    bare = _CLOCK.sub("", _WEEKDAY.sub("", text.casefold().removeprefix("'")))
    if re.fullmatch(r"\d{8}", bare):
        return [bare[:4], bare[4:6], bare[6:]]
    if serial := re.fullmatch(r"(\d{5})([.,]\d+)?", bare):
        return (_EXCEL_EPOCH + timedelta(days=int(serial[1]))).isoformat().split("-")
    bare = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=^\d{4})\.0$", "", bare)
    return re.findall(r"[0-9]{1,9}|[a-z]+", bare) if re.fullmatch(r"[0-9a-z\s/.,\u2010-\u2013-]+", bare) else []


def _month(part: str) -> int:
    if part.isdigit():
        return int(part)
    (number,) = (number for number, name in enumerate(_MONTHS, 1) if len(part) >= 3 and name.startswith(part))
    return number


def _year(part: str, latest: int) -> int:
    if len(part) == 2:
        return latest - (latest - int(part)) % 100
    if not 1850 <= int(part) <= 2300:
        raise ValueError
    return int(part)


@lru_cache(maxsize=65536)
def read_date(text: str, order: str, latest_year: int) -> When | None:
    """The date in `text`. A two-digit year is the last such year up to `latest_year`."""
    try:
        match _parts(text):
            case [year] if len(year) == 4:
                return When(date(_year(year, latest_year), 7, 1), "year")
            case [first, second]:
                year, month = (first, second) if len(first) == 4 or second.isalpha() else (second, first)
                if len(year) != 4 and month.isdigit():
                    return None
                return When(date(_year(year, latest_year), _month(month), 15), "month")
            case [first, second, _] as parts:
                if len(first) == 4:
                    order = "ymd"
                elif first.isalpha() or second.isalpha():
                    order = "mdy" if first.isalpha() else "dmy"
                named = dict(zip(order, parts, strict=True))
                return When(date(_year(named["y"], latest_year), _month(named["m"]), int(named["d"])))
    except ValueError:
        pass
    return None


def date_order(texts: Iterable[str], file: str, *, month_only: bool) -> str:
    """The one order of day, month and year that reads most of a file's dates."""
    unclear = [text for text in texts if re.match(r"'?\d{1,2}\W+\d{1,2}\W+\d{2}", text)]
    readings = {order: [read_date(text, order, date.today().year) for text in unclear] for order in _ORDERS}

    def merit(order: str) -> tuple[int, int]:
        # A spreadsheet turns a month into its first day.
        days = [when.day.day for when in readings[order] if when]
        return len(days), days.count(1) if month_only else 0

    best = max(_ORDERS, key=merit)
    # Year first with two digits is rare, so it has to fit better, not just as well.
    rival = {"dmy": "mdy", "mdy": "dmy"}.get(best, best)
    is_tied = merit(rival) == merit(best) and readings[rival] != readings[best]
    is_mixed = any(other and not when for when, other in zip(readings[best], readings[rival], strict=True))
    if is_tied or is_mixed:
        problem = (
            "mixes day-first and month-first dates" if is_mixed else "has dates that fit day-first and month-first"
        )
        raise InputError(f'{file} {problem}; set date_order = "dmy" or "mdy" in the mapping, or write them year first.')
    return best
