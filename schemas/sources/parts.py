"""Shorthand for writing a built-in layout."""

from collections.abc import Iterable, Mapping

type Entry = dict[str, object]


def items(concepts: Iterable[str], columns: str | Iterable[object]) -> Entry:
    """Columns for `concepts`, listed in the same order."""
    return dict(zip(concepts, columns.split() if isinstance(columns, str) else columns, strict=True))


def coded(column: str, codes: Mapping[str, object]) -> Entry:
    return {"column": column, "codes": codes}


def optional(origin: str | Entry) -> Entry:
    return ({"column": origin} if isinstance(origin, str) else origin) | {"optional": True}
