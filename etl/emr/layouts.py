"""Which reader serves which layout."""

from collections.abc import Sequence

from nigra.etl.emr.fhir import read_fhir
from nigra.etl.emr.ndjson import JSON_SUFFIXES
from nigra.etl.emr.omop_files import read_omop_files
from nigra.etl.emr.redcap import read_redcap
from nigra.etl.read.extract import Extract, read_extract
from nigra.etl.read.files import RawFile
from nigra.etl.read.recognise import matches
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.omop import CDM, UNREAD_FILES

_READERS = {"omop": read_omop_files, "fhir": read_fhir, "redcap": read_redcap}


def read(files: Sequence[RawFile], mapping: Mapping) -> Extract:
    return _READERS[mapping.layout](files, mapping) if mapping.layout in _READERS else read_extract(files, mapping)


def read_url(url: str, mapping: Mapping) -> Extract:
    from nigra.etl.emr.database import read_database  # SQLAlchemy is slow to import

    return read_database(url, mapping)


def suggested(files: Sequence[RawFile]) -> list[str]:
    """The layouts that the names of `files` hint at."""
    hints = {
        "omop": any(file.path.stem.lower() in CDM for file in files),
        "fhir": any(file.name.lower().endswith(JSON_SUFFIXES) for file in files),
    }
    return [layout for layout, is_hinted in hints.items() if is_hinted]


def left_over(files: Sequence[RawFile], extracts: Sequence[Extract]) -> list[RawFile]:
    """The files that may belong to yet another source."""
    taken = {name.partition("#")[0] for extract in extracts for name in extract.files}
    unread = UNREAD_FILES if any(extract.mapping.layout == "omop" for extract in extracts) else ()
    return [file for file in files if file.name not in taken and not matches(file.path.name, unread)]
