"""FHIR resources out of NDJSON or JSON files, and safe ways into their elements."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from nigra.errors import InputError
from nigra.etl.read.files import MAX_EXPANSION, MAX_FILE_BYTES, RawFile
from nigra.etl.read.sheets import decoded

JSON_SUFFIXES = (".ndjson", ".jsonl", ".json", ".ndjson.gz", ".jsonl.gz")
MAX_DEPTH = 100
MAX_RESOURCE_CHARACTERS = 256 * 1024**2

type Element = dict[str, Any]

_SPACE = re.compile(r"[\s\ufeff\x1a]*")


def text_of(file: RawFile) -> str:
    content = file.content()
    if file.name.lower().endswith(".gz"):
        content = _unpacked(file.name, content)
    return str(decoded(content))


def _unpacked(name: str, content: bytes) -> bytes:
    room = min(MAX_FILE_BYTES, MAX_EXPANSION * len(content))
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            unpacked = stream.read(room + 1)
    except OSError, EOFError, zlib.error:
        raise InputError(f"{name} is damaged or cut short; copy or download it again.") from None
    if len(unpacked) > room:
        raise InputError(f"{name} unpacks to over 2 GB or {MAX_EXPANSION} times its size; unpack it yourself.")
    return unpacked


def resources(name: str, text: str) -> Iterator[tuple[int, Element]]:
    """Each resource with its line. Those of a Bundle or a list are numbered on from its line."""
    decode = json.JSONDecoder(parse_float=_as_text, parse_int=str, parse_constant=str).raw_decode
    position, line, extra = 0, 1, 0
    while (start := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decode(text, start)
            is_past_limits = position - start > MAX_RESOURCE_CHARACTERS or (
                text.count("{", start, position) + text.count("[", start, position) > MAX_DEPTH and _is_too_deep(value)
            )
        except RecursionError:
            is_past_limits = True
        except ValueError:
            raise InputError(f"{name} is not whole JSON from line {line}; export or download it again.") from None
        if is_past_limits:
            raise InputError(f"{name} has JSON on line {line} that is over {MAX_DEPTH} deep or 256 MB; remove it.")
        members = list(_members(value))
        yield from enumerate(members, line + extra)
        extra += max(len(members) - 1, 0)
        line += text.count("\n", start, position)


def _as_text(number: str) -> str:
    return f"{float(number):.15g}"


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [child for children in inner for child in children if isinstance(child, dict | list)]
    return bool(level)


def _members(value: object) -> Iterator[Element]:
    if isinstance(value, list):
        for each in value:
            yield from _members(each)
    elif isinstance(value, dict) and value.get("resourceType") == "Bundle":
        for entry in elements(value, "entry"):
            for resource in elements(entry, "resource"):
                yield from _members({"fullUrl": entry.get("fullUrl")} | resource)
    elif isinstance(value, dict):
        yield value


def found(element: object, path: str) -> list[Any]:
    """Everything at a dotted path, through any lists on the way."""
    level = [element]
    for key in path.split("."):
        above, level = level, []
        for each in above:
            if isinstance(each, dict) and (value := each.get(key)) is not None:
                level += value if isinstance(value, list) else [value]
    return level


def elements(element: object, path: str) -> list[Element]:
    return [each for each in found(element, path) if isinstance(each, dict)]


def texts(element: object, *paths: str) -> list[str]:
    return [each.strip() for path in paths for each in found(element, path) if isinstance(each, str) and each.strip()]


def first(element: object, *paths: str) -> str:
    """The first text at any of `paths`, or nothing."""
    return next(iter(texts(element, *paths)), "")


def day(element: object, *paths: str) -> str:
    """The day on the local clock. In UTC, a late visit would move to the next day."""
    return first(element, *paths).partition("T")[0]
