"""Numbers as people write them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from nigra.errors import InputError
from nigra.etl.findings import Finding

NOT_A_NUMBER = Finding("rejected", "not_a_number", "not a number")
CENSORED = Finding("rejected", "censored", "beyond the assay's limit, so the value is not known")
BANDED = Finding("rejected", "banded", "a band of values, so the value is not known")

EITHER_MARK = "either"

_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_SUFFIXED = re.compile(r"([+\u2212-]?(?:\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?|[\d.,]*\d)(?:[eE][+-]?\d+)?)\s*(.*)")
_SWAP_MARKS = str.maketrans(".,", ",.")


def split_suffix(text: str) -> tuple[str, str]:
    """The number that `text` starts with, and what follows it: "600 mg" or "27/30". Other text has no suffix."""
    parts = _SUFFIXED.fullmatch(text)
    return (parts[1], parts[2]) if parts else (text, "")


def _with_decimal_point(text: str) -> float | None:
    return float(text.replace(",", "")) if _PLAIN.fullmatch(text) or _GROUPED.fullmatch(text) else None


@lru_cache(maxsize=65536)
def _readings(text: str) -> dict[str, float]:
    """What `text` means under each decimal mark that makes sense of it."""
    text = _SPACES.sub("", text).replace("\u2212", "-").removeprefix("'")
    both = {".": _with_decimal_point(text), ",": _with_decimal_point(text.translate(_SWAP_MARKS))}
    return {mark: value for mark, value in both.items() if value is not None}


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that a file's numbers show, if they show just one."""
    marked = (_readings(split_suffix(text)[0]) for text in texts if "," in text or "." in text)
    shown = {mark for readings in marked if len(readings) == 1 for mark in readings}
    return shown.pop() if len(shown) == 1 else None


def read_number(text: str, mark: str | None, place: str) -> float | Finding:
    """The value of `text`. `mark` settles only what could be read both ways, such as 1,234.

    With no mark, a point is taken for the decimal one. With `EITHER_MARK`, it is not.
    """
    if text.isascii() and text.isdigit() and len(text) < 20:
        return float(text)
    readings = _readings(text)
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if not readings and re.fullmatch(r"\d+ ?(\+|[-\u2013] ?\d+)", text):
        return BANDED
    if not readings:
        return CENSORED if re.match(r"[<>\u2264\u2265]|(below|above) ", text, re.IGNORECASE) else NOT_A_NUMBER
    if mark == EITHER_MARK or (mark is None and "," in text):
        raise InputError(
            f'{place} has a mark that could be for decimals or thousands; set decimal = "," or "." in the mapping.'
        )
    return readings[mark or "."]
