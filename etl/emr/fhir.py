"""A FHIR export, read resource by resource."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from nigra.etl.emr.flat import LINE
from nigra.etl.emr.ndjson import JSON_SUFFIXES, Element, first, resources, text_of
from nigra.etl.emr.records import COLUMNS, Records
from nigra.etl.emr.resources import EVENTS, ORDERS, Flattener, subject
from nigra.etl.findings import Finding
from nigra.etl.read.extract import UNKNOWN_FILE, Extract, NothingRecognisedError
from nigra.etl.read.files import RawFile, source_files, synthetic_mark
from nigra.schemas.mapping import Mapping

VOID = Finding("ignored", "void_record", "its status says that it did not happen, or is not certain", costs_row=True)


def read_fhir(files: Sequence[RawFile], mapping: Mapping) -> Extract:
    export = _Export(Records(mapping))
    used = [file for file in source_files(files) if export.read(file)]
    if not used:
        raise NothingRecognisedError("No file holds FHIR resources; point at the folder of the export's NDJSON files.")
    export.records.extract.synthetic = synthetic_mark(used)
    return export.finished()


class _Export:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.flattener = Flattener(records)
        self.rows: dict[tuple[str, str], list[dict[str, object]]] = defaultdict(list)  # by kind and file
        self.taken: dict[str, set[int]] = defaultdict(set)
        self.sizes: dict[str, tuple[str, int]] = {}
        self.waiting: list[tuple[str, int, Element]] = []  # orders whose Medication may lie in a later file
        self.subjects: dict[str, tuple[str, int]] = {}  # where each person is first referred to

    def read(self, file: RawFile) -> bool:
        """Whether `file` was part of the export."""
        text = text_of(file) if file.name.lower().endswith(JSON_SUFFIXES) else ""
        if '"resourceType"' not in text:
            self.records.extract.findings.add_file(UNKNOWN_FILE, file.name)
            return False
        num_resources = 0
        for line, resource in resources(file.name, text):
            num_resources += 1
            kind = first(resource, "resourceType")
            if kind in (*EVENTS, *ORDERS):
                self.subjects.setdefault(subject(resource), (file.name, line))
            if kind == "Medication":
                self.flattener.learn(resource)
                self.taken[file.name].add(line)
            elif kind in ORDERS and "medicationCodeableConcept" not in resource:
                self.waiting.append((file.name, line, resource))
            elif kind in ("Patient", *EVENTS, *ORDERS):
                self._take(file.name, line, resource)
        self.sizes[file.name] = (hashlib.sha256(text.encode(errors="replace")).hexdigest(), num_resources)
        return True

    def finished(self) -> Extract:
        for order in self.waiting:
            self._take(*order)
        if all(kind != "people" for kind, _ in self.rows):  # with no Patient at all, people are known by reference
            for person in self.subjects.keys() - {""}:
                self._take(*self.subjects[person], {"resourceType": "Patient", "id": person})
        for (kind, file), cells in self.rows.items():
            rows = pl.DataFrame(cells, {LINE: pl.Int64} | dict.fromkeys(COLUMNS.get(kind, ()), pl.String))
            if kind == "void":
                self.records.extract.findings.add_lines(VOID, file, rows[LINE])
            else:
                self.records.add(kind, file, rows.with_columns(pl.col("person").replace(self.flattener.aliases)))
        for file, (digest, num_resources) in self.sizes.items():
            self.records.account(file, digest, num_resources, len(self.taken[file]))
        return self.records.finished()

    def _take(self, file: str, line: int, resource: Element) -> None:
        for kind, cells in self.flattener.rows(resource):
            self.rows[kind, file].append({LINE: line, **cells})
            self.taken[file].add(line)
