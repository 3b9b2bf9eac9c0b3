import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import InputError
from nigra.synth import simulate, write


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_seed_gives_the_same_bytes_even_over_another_cohort(tmp_path):
    write(tmp_path / "first", 40, seed=1)
    write(tmp_path / "second", 40, seed=2)
    assert contents(tmp_path / "first") != contents(tmp_path / "second")
    write(tmp_path / "second", 40, seed=1)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize("table", ["participants", "visits", "observations"])
def test_simulate_returns_what_write_saves(written, table):
    saved = pl.read_parquet(written[0] / "truth" / f"{table}.parquet")
    assert_frame_equal(getattr(simulate(400, seed=3), table), saved)


@pytest.mark.parametrize("part", ["ppmi", "pdbp", "emr", "truth"])
def test_each_folder_says_that_it_is_synthetic(written, part):
    assert "seed: 3\nparticipants: 400" in (written[0] / part / "SYNTHETIC.txt").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_the_smallest_cohort_is_whole(tmp_path, seed):
    truth = write(tmp_path, 10, seed)
    assert truth.participants["source"].value_counts()["count"].to_list() == [10, 10]
    assert not truth.visits.select("source", "source_id", "label").is_duplicated().any()
    assert not truth.observations.drop("value").is_duplicated().any()
    assert truth.observations.join(truth.visits, on=["source", "source_id", "label"], how="anti").is_empty()


@pytest.mark.parametrize("name", ["notes.txt", "ppmi/Demographics.csv"])
def test_a_folder_with_other_files_is_refused_untouched(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("real")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="new or empty folder"):
            write(target, 10)
    assert list(contents(tmp_path).values()) == [b"real"]


@pytest.mark.parametrize(("participants", "seed", "message"), [(9, 0, "at least 10"), (10, -1, "negative")])
def test_bad_settings_write_nothing(tmp_path, participants, seed, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / "cohort", participants, seed)
    assert not (tmp_path / "cohort").exists()


def test_the_clinics_other_forms_are_written_on_request_and_never_left_stale(tmp_path):
    def contents():
        return {path: path.read_bytes() for name in ("omop", "fhir", "redcap") for path in tmp_path.glob(f"{name}/*")}

    write(tmp_path, 10, seed=0, emr_forms=True)
    first = contents()
    assert sum(path.name == "SYNTHETIC.txt" for path in first) == 3
    write(tmp_path, 10, seed=1)
    assert all(
        contents()[path] != first[path]
        for path in first
        if "patient" in path.name.lower() or "person" in path.name.lower()
    )
    assert contents() != first
