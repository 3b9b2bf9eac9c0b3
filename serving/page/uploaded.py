"""One person's exams from a file, read by the same harmoniser as any other table."""

import polars as pl

from nigra.errors import InputError
from nigra.etl.harmonise import harmonise
from nigra.etl.read.extract import read_extract
from nigra.etl.read.files import RawFile
from nigra.etl.read.sheets import headers
from nigra.etl.select import visit_table
from nigra.schemas.instruments import updrs
from nigra.schemas.mapping import Mapping
from nigra.schemas.selection import Selection

_RATINGS = [name for name, concept in updrs.CONCEPTS.items() if concept.step]
_SELECTION = Selection(concepts=tuple(updrs.ITEMS), states=("untreated", "off"))


def visits(file: RawFile) -> pl.DataFrame:
    """The visit table of `file`. Any cell that cannot be used refuses it, since one person's forecast rests on each."""
    source = harmonise(read_extract([file], _mapping(file)), "jost2023")
    if source.participants.height > 1:
        raise InputError("The file has more than one person; upload one at a time, or use nigra score for many.")
    for finding in source.findings.filter(pl.col("severity").is_in(["rejected", "doubtful"])).iter_rows(named=True):
        advice = " Give each exam its years or its date." if finding["code"] == "conflict" else ""
        raise InputError(
            f"{f'Line {finding["line"]}' if finding['line'] else 'The file'}: {finding['message']}.{advice}"
        )
    return visit_table(source, _SELECTION)


def _mapping(file: RawFile) -> Mapping:
    """The mapping for the columns that the file has."""
    lines = (
        {name.casefold() for name in header.names}
        for _, found in headers(file.name, file.content())
        for header in found
    )
    names = next((names for names in lines if not names.isdisjoint(_RATINGS)), set())
    if "age" not in names:
        raise InputError("The file needs a header with the columns age and updrs_18 to updrs_31.")
    roles = {"age": "age", "ledd": "ledd", "med_state": "med_state"}
    roles |= (
        {"time": "years", "treatment_start": "treatment_start_years"}
        if "years" in names
        else {"time": "date", "treatment_start": "treatment_start_date"}
    )
    table = {role: column for role, column in roles.items() if column in names} | {
        "participant": "participant_id" if "participant_id" in names else {"constant": "1"},
        "measures": {name: name for name in _RATINGS if name in names},
    }
    says_state = not names.isdisjoint(["med_state", "ledd", roles["treatment_start"]])
    settings = {
        "time_unit": "years" if "years" in names else "date",
        "assume_state": None if says_state else "untreated",
    }
    return Mapping.model_validate({"source": "upload", "tables": [table], **settings})
