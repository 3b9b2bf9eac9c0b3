import itertools

import polars as pl
import pytest

from nigra.etl.harmonise import harmonise
from nigra.etl.ingest import read_sources
from nigra.etl.read.files import find_files
from nigra.schemas.mapping_file import parse_mapping


class Read:
    """A harmonised source, with short ways to look things up."""

    def __init__(self, source):
        self.source = source
        self.people = {row["source_id"]: row for row in source.participants.iter_rows(named=True)}
        self.visits = {row["label"]: row for row in source.visits.iter_rows(named=True)}
        self.codes = set(source.findings["code"])

    def values(self, concept):
        """{(label, state): value}, or {label: value} for a concept with no state."""
        rows = self.source.observed([concept])
        rows = rows.join(self.source.visits, "visit_id").select("label", "med_state", "value").rows()
        return {(label, state) if state else label: value for label, state, value in rows}

    def column(self, name):
        return self.source.visits[name].to_list()

    def content(self):
        """Everything but where it came from, in a fixed order."""
        tables = (self.source.participants, self.source.visits, self.source.observed())
        plain = (table.drop("file", "line", strict=False) for table in tables)
        return [table.sort(pl.all()).rows() for table in plain]


@pytest.fixture
def read(tmp_path):
    """Harmonise files, given by name as text, bytes or a list of rows, as PPMI or by a mapping's text."""
    numbers = itertools.count()

    def read(files, mapping=None):
        folder = tmp_path / f"extract-{next(numbers)}"
        folder.mkdir()
        for name, content in files.items():
            if isinstance(content, list):
                texts = [{key: str(cell) for key, cell in row.items() if cell is not None} for row in content]
                content = pl.DataFrame(texts, infer_schema_length=None).write_csv()
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        parsed = parse_mapping(mapping.encode(), "mapping.toml") if mapping else None
        (extract,) = read_sources(find_files([folder]), parsed)
        return Read(harmonise(extract, "jost2023"))

    return read
