"""A PDBP query-tool export as plain tables: one a form, with a row for each entry of a repeating group."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from nigra.etl.read.cells import whole
from nigra.etl.read.sheets import Column, Header, Sheet

# Form, perhaps with a version; group; element. A flattened export numbers the repeats.
_NAME = re.compile(
    r"(?P<form>[^.]+?)(V\d+\.\d+)?\.(?P<group>.+?)(_(?P<first>\d+))?\.(?P<element>[^.]+?)(_(?P<last>\d+))?"
)
_RECORD_KEYS = ("guid", "visittyppdbp")
_SCHWAB_ENGLAND = "updrstscaleschengdallivscl"

type Repeats = dict[int, int]  # an element's positions in the header, by the number of the repeat


def forms(name: str, candidates: list[Header]) -> Iterator[tuple[str, list[Header]]]:
    """The forms in a sheet, under their elements' own names. A sheet that is no such export comes back as it is."""
    header = next((each for each in candidates if any(name.upper().endswith(".GUID") for name in each.names)), None)
    if header is None:
        yield name, candidates
        return
    found: dict[str, dict[str, Repeats]] = defaultdict(lambda: defaultdict(dict))
    for position, column in enumerate(header.names):
        # The other medications have the same element names as the ones for Parkinson's.
        if (parts := _NAME.fullmatch(column)) and not re.match(r"(?i)other.medications", parts["group"]):
            repeat = int(parts["first"] or parts["last"] or 0)
            found[parts["form"].casefold()][parts["element"].casefold()].setdefault(repeat, position)
    read = cache(header.read)
    for form, elements in found.items():
        title = f"{name}#{form}" if len(found) > 1 else name
        yield title, [Header(list(elements), partial(_read_form, title, read, elements))]


def _read_form(name: str, read: Callable[[], Sheet], elements: dict[str, Repeats]) -> Sheet:
    export = read()
    numbers = sorted(
        {number for repeats in elements.values() if len(repeats) > 1 or any(repeats) for number in repeats}
    )
    columns = {element: _stacked(export, repeats, numbers or [0]) for element, repeats in elements.items()}
    is_filled = {element: column.holds(bool) for element, column in columns.items()}
    is_first = np.arange(len(export.lines) * max(len(numbers), 1)) < len(export.lines)
    in_repeat = [is_filled[element] for element, repeats in elements.items() if len(repeats) > 1]
    is_kept = np.logical_or.reduce([np.logical_or.reduce(list(is_filled.values())) & is_first, *in_repeat])

    # A continuation row has neither key, and belongs to the record above it.
    keys = [key for key in _RECORD_KEYS if key in columns]
    is_record = np.logical_or.reduce([is_filled[key] for key in keys], initial=False) | np.zeros_like(is_first)
    record = np.maximum.accumulate(np.where(is_record, np.arange(len(is_record)), 0))
    columns |= {key: Column(columns[key].texts, columns[key].index[record]) for key in keys}
    if _SCHWAB_ENGLAND in columns:
        columns[_SCHWAB_ENGLAND] = _as_percent(columns[_SCHWAB_ENGLAND])
    lines = np.tile(export.lines, max(len(numbers), 1))
    return Sheet(name, list(columns.values()), lines, export.ragged).take(is_kept)


def _stacked(export: Sheet, repeats: Repeats, numbers: list[int]) -> Column:
    """An element's cells for each repeat in turn. One that is not repeated holds for all of them."""
    texts: list[str] = [""]
    parts = []
    for number in numbers:
        position = next(iter(repeats.values())) if repeats.keys() == {0} else repeats.get(number)
        if position is None:
            parts.append(np.zeros(len(export.lines), dtype=np.int32))
        else:
            parts.append(export.columns[position].index + len(texts))
            texts += export.columns[position].texts
    return Column(texts, np.concatenate(parts))


def _as_percent(column: Column) -> Column:
    """Schwab and England is exported as 0 to 1, or as the codes 0 to 10. Only codes are whole numbers above 1."""
    plain = [whole(text).replace(",", ".") for text in column.texts]
    is_coded = any(text.isdecimal() and 1 < int(text) <= 10 for text in plain) and not any(
        "." in text for text in plain
    )
    percents = {f"{tenth if is_coded else tenth / 10:g}": str(10 * tenth) for tenth in range(11)}
    # Anything else is off the scale, and must not pass for a percent.
    return Column([percents.get(text, "-1" if text[:1].isdecimal() else text) for text in plain], column.index)
