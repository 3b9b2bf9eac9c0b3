import pytest

from nigra.etl.harmonise import harmonise
from nigra.etl.ingest import read_sources
from nigra.etl.read.files import find_files


@pytest.fixture(scope="session")
def harmonised():
    def harmonised(folder, mapping=None):
        (extract,) = read_sources(find_files([folder]), mapping)
        return harmonise(extract, "jost2023")

    return harmonised
