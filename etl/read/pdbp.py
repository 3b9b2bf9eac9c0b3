"""A PDBP query-tool export as plain tables: one a form, with a row for each drug of a list."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from nigra.errors import InputError
from nigra.etl.read.numbers import read_number
from nigra.etl.read.sheets import Column, Header, Sheet

# Form, perhaps with a version; group; element. A flattened export numbers the repeats.
_NAME = re.compile(
    r"(?P<form>[^.]+?)(V\d+\.\d+)?\.(?P<group>.+?)(_(?P<first>\d+))?\.(?P<element>[^.]+?)(_(?P<last>\d+))?"
)
_RECORD_KEYS = ("guid", "visittyppdbp")
_SCHWAB_ENGLAND = "updrstscaleschengdallivscl"

# A slot holds one drug: its group and the number of its repeat. The two groups of drugs share their elements' names.
type Slot = tuple[str, str] | None
type Positions = dict[Slot, int]


def forms(name: str, candidates: list[Header]) -> Iterator[tuple[str, list[Header]]]:
    """The forms in a sheet, under their elements' own names. A sheet that is no such export comes back as it is."""
    header = next((each for each in candidates if any(name.upper().endswith(".GUID") for name in each.names)), None)
    if header is None:
        yield name, candidates
        return
    found: dict[str, dict[str, Positions]] = defaultdict(lambda: defaultdict(dict))
    for position, column in enumerate(header.names):
        if parts := _NAME.fullmatch(column):
            group = parts["group"].casefold()
            slot = (group, parts["first"] or parts["last"] or "") if "medications" in group else None
            found[parts["form"].casefold()][parts["element"].casefold()].setdefault(slot, position)
    # In an export of one form, only the row that opens a record has anything before the form's own columns.
    first = min((min(at.values()) for elements in found.values() for at in elements.values()), default=0)
    openers = range(first if len(found) == 1 else 0)
    read = cache(header.read)
    for form, elements in found.items():
        title = f"{name}#{form}" if len(found) > 1 else name
        yield title, [Header(list(elements), partial(_read_form, title, read, elements, openers))]


def _read_form(name: str, read: Callable[[], Sheet], elements: dict[str, Positions], openers: range) -> Sheet:
    export = read()
    slots: list[Slot] = list(dict.fromkeys(slot for positions in elements.values() for slot in positions if slot))
    if slots and (ragged := [line for line, cells in export.ragged.items() if len(cells) > 1]):
        raise InputError(
            f"Line {min(ragged)} of {name} has too many or too few cells to tell whose drug it is; mend it."
        )

    def is_filled(positions: list[int]) -> NDArray[np.bool_]:
        blanks = [export.columns[position].is_blank() for position in positions]
        return np.asarray(~np.logical_and.reduce([np.ones(len(export.lines), dtype=bool), *blanks]))

    # A continuation row has no keys, and belongs to the record above it.
    keys = [elements[key][None] for key in _RECORD_KEYS if None in elements.get(key, {})]
    record = np.maximum.accumulate(np.where(is_filled([*openers, *keys]), np.arange(len(export.lines)), 0))
    cells = [
        Column(column.texts, column.index[record]) if at in keys else column for at, column in enumerate(export.columns)
    ]

    columns = {element: _stacked(cells, positions, slots or [None]) for element, positions in elements.items()}
    if _SCHWAB_ENGLAND in columns:
        columns[_SCHWAB_ENGLAND] = _as_percent(columns[_SCHWAB_ENGLAND])
    is_kept = [is_filled([at[slot] for at in elements.values() if slot in at]) for slot in slots or [None]]
    is_kept[0] |= is_filled(keys)
    sheet = Sheet(name, list(columns.values()), np.tile(export.lines, len(is_kept)), export.ragged)
    return replace(sheet.take(np.concatenate(is_kept)), rows_in_file=export.num_rows)


def _stacked(cells: list[Column], positions: Positions, slots: list[Slot]) -> Column:
    """An element's cells for each slot in turn. One that is in no slot holds for all of them."""
    texts, parts = [""], []
    for slot in slots:
        position = positions.get(slot, positions.get(None))
        if position is None:
            parts.append(np.zeros_like(cells[0].index))
        else:
            parts.append(cells[position].index + len(texts))
            texts += cells[position].texts
    return Column(texts, np.concatenate(parts))


def _as_percent(column: Column) -> Column:
    """Schwab and England is exported as 0 to 1, or as the codes 0 to 10. Only codes are whole numbers above 1."""
    numbers = {
        text: number
        for text in column.texts
        if isinstance(number := read_number(text.replace(",", "."), ".", ""), float)
    }
    is_coded = any(1 < number <= 10 for number in numbers.values()) and all(map(float.is_integer, numbers.values()))
    percents = {tenth if is_coded else tenth / 10: str(10 * tenth) for tenth in range(11)}
    # Any other number is off the scale, and must not pass for a percent.
    return Column(
        [percents.get(numbers[text], "-1") if text in numbers else text for text in column.texts], column.index
    )
