import polars as pl
import pytest

from nigra.synth import write


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return folder, write(folder, participants=400, seed=3)


@pytest.fixture(scope="session")
def rows(written):
    """The rows of the one file whose name starts with a stem, as text."""

    def read(stem):
        (path,) = written[0].rglob(f"{stem}*.csv")
        return pl.read_csv(path, infer_schema=False).to_dicts()

    return read
