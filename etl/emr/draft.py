"""A first draft of a mapping, from headers alone. What a column's name does not settle is left as a comment."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from nigra.errors import InputError
from nigra.etl.read.extract import NothingRecognisedError, split_by_source
from nigra.etl.read.files import RawFile, source_files
from nigra.etl.read.sheets import TABLE_SUFFIXES, Header, headers
from nigra.schemas.instruments import CONCEPTS
from nigra.schemas.mapping import Mapping
from nigra.workspace import Workspace, replacing

_PERSON = {
    "participant": r"(participant|patient|subject|person|record|study)(_?(id|no|number))?|id|mrn",
    "sex": r"sex|gender",
    "birth": r"dob|birth_?date|date_of_birth",
}
_VISIT = {
    "time": r"((visit|exam|assessment|encounter)_?)?date|date_of_visit",
    "age": r"age(_at_visit)?",
    "med_state": r"(med(ication)?_)?state|on_off",
    "ledd": r"ledd",
}
_PRESCRIPTION = {
    "drug": r"(drug|medication|medicine|med)(_?name)?",
    "strength": r"(prod_)?strength",
    "directions": r"sig|directions|instructions|frequency",
    "start": r"start_?(date|dt)?",
    "stop": r"(stop|end)_?(date|dt)?",
}
_OPENING = """\
# A draft made from headers alone. Check each line, fill in those that start with #, and give it to --mapping.
source = "my-source"
# time_unit = "date"  # or "days", "weeks", "months" or "years" since baseline
# assume_state = "untreated"  # or "off" or "on", if no column has the motor exams' state
# concepts.my_measure = { unit = "m/s", worse = "lower" }  # for each measure that is not a known concept
"""
_PARTS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}


@contextmanager
def drafting(workspace: Workspace, files: Sequence[RawFile], mapping: Mapping | None) -> Iterator[None]:
    """If unmapped `files` are not recognised, the refusal names a draft. One that has been edited is never replaced."""
    try:
        yield
    except NothingRecognisedError as refusal:
        if mapping or any(own for own, _ in split_by_source(files)) or not (text := _draft(files)):
            raise
        paths = (workspace.folder("mappings") / f"draft-{number}.toml" for number in count(1))
        path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
        raise InputError(f"{str(refusal).removesuffix('.')} (finish the draft {path} for --mapping).") from None


def _draft(files: Sequence[RawFile]) -> str | None:
    """None if no file has a header."""
    sheets = [
        (file.path.name, names)
        for file in source_files(files)
        if file.path.suffix.lower() in TABLE_SUFFIXES
        for _, candidates in headers(file.name, file.content())
        if (names := _names(candidates))
    ]
    is_redcap = any(name.startswith("redcap_") for _, names in sheets for name in names)
    lines = [_OPENING + 'layout = "redcap"\n' * is_redcap]
    for file, names in sheets:  # a lone table needs no file name, and so fits next month's file too
        lines += ["[[tables]]", *[f"file = {_quoted(file)}"] * (len(sheets) > 1), *_table(names), ""]
    return "\n".join(lines) if sheets else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _names(candidates: Sequence[Header]) -> list[str]:
    """The first line that is about as wide as the widest. With a number or a date in it, it is data."""
    lines = [[name for name in header.names if name] for header in candidates]
    widest = max(map(len, lines), default=0)
    names = next((line for line in lines if len(line) > max(1, widest / 2)), [])
    return [] if any(not re.search(r"[^\W\d_]", name) for name in names) else list(dict.fromkeys(names))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "")


def _table(names: list[str]) -> Iterator[str]:
    def named(pattern: str) -> list[str]:
        return [name for name in names if re.fullmatch(pattern, _plain(name))]

    is_log = bool(named(_PRESCRIPTION["drug"])) and not any(_plain(name) in CONCEPTS for name in names)
    left = dict.fromkeys(names)
    for role, pattern in (_PERSON | (_PRESCRIPTION if is_log else _VISIT)).items():
        if len(found := named(pattern)) == 1:
            left.pop(found[0], None)
            yield f"{role} = {_quoted(found[0])}"
        else:
            yield f'# {role} = ""'
    if not is_log:
        yield '# cohort = { constant = "patient" }  # or a column'
    yield from (f"# not used: {_quoted(name)}" if is_log else _measure(name) for name in left)


def _measure(name: str) -> str:
    concept = "_".join(_PARTS.get(word, word) for word in _plain(name).split("_") if word != "part")
    if concept not in CONCEPTS:
        return f"# measures.CONCEPT = {_quoted(name)}"
    if concept.startswith("updrs"):  # that word never tells which of the two scales a column holds
        return f"# measures.{concept} = {_quoted(name)}  # only if it is the original UPDRS"
    return f"measures.{concept} = {_quoted(name)}"
