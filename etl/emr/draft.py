"""A first draft of a mapping, from headers alone. What a column's name does not settle is left as a comment."""

import json
import re
from collections.abc import Iterator, Sequence

from nigra.etl.read.files import RawFile, source_files
from nigra.etl.read.sheets import TABLE_SUFFIXES, Header, headers
from nigra.schemas.instruments import CONCEPTS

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
"""


def draft_mapping(files: Sequence[RawFile]) -> str | None:
    """The draft, or None if no file has a header."""
    tables, is_redcap = [], False
    for file in source_files(files):
        if file.path.suffix.lower() in TABLE_SUFFIXES:
            for _, candidates in headers(file.name, file.content()):
                if names := _names(candidates):
                    tables.append("\n".join(_table(file.path.name, names)))
                    is_redcap |= any(name.startswith("redcap_") for name in names)
    layout = 'layout = "redcap"\n' if is_redcap else ""
    return "\n".join([_OPENING + layout, *tables]) if tables else None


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


def _table(file: str, names: list[str]) -> Iterator[str]:
    def named(pattern: str) -> list[str]:
        return [name for name in names if re.fullmatch(pattern, _plain(name))]

    yield from ("[[tables]]", f"file = {_quoted(file)}")
    is_log = bool(named(_PRESCRIPTION["drug"])) and not any(_plain(name) in CONCEPTS for name in names)
    left = dict.fromkeys(names)
    for role, pattern in (_PERSON | (_PRESCRIPTION if is_log else _VISIT)).items():
        if len(found := named(pattern)) == 1:
            left.pop(found[0], None)
            yield f"{role} = {_quoted(found[0])}"
        else:
            yield f'# {role} = ""'
    for name in left:
        # The word UPDRS never tells which of the two scales a column holds.
        is_sure = _plain(name) in CONCEPTS and not _plain(name).startswith("updrs")
        if is_log:
            yield f"# not used: {_quoted(name)}"
        else:
            yield f"measures.{_plain(name)} = {_quoted(name)}" if is_sure else f"# measures.CONCEPT = {_quoted(name)}"
    yield ""
