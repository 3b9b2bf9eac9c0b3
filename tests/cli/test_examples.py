"""The examples, as they are written, on the real data that they are for."""

import io
from pathlib import Path

import polars as pl

EXAMPLES = Path(__file__).parents[2] / "examples"


def table_after_paths(output):
    return pl.read_csv(io.StringIO("".join(line for line in output.splitlines(keepends=True) if "," in line)))


def test_later_latent_time_goes_with_earlier_death(reference, run, serving, tmp_path):
    result = table_after_paths(run(tmp_path, EXAMPLES / "pbcseq.sh", reference / "data/public/pbcseq.csv").stdout)
    assert result["people"].item() == 62
    assert result["concordance"].item() > 0.7

    uploads = {"files": ("held-out.csv", (tmp_path / "held-out.csv").read_bytes())}
    uploads["mapping"] = ("mapping.toml", (EXAMPLES / "pbcseq.toml").read_bytes())
    with serving(tmp_path / "nigra-workspace") as client:
        assert client.post("/score?output=csv", files=uploads).text == (tmp_path / "pbc-scores.csv").read_text()
    assert "Skipped hmm. Nobody in pbc" in run(tmp_path, "nigra", "train", "all", "--set", "seed=1").stderr


def test_the_published_model_finds_patients_more_severe_than_the_rbd_group(reference, run, tmp_path):
    done = run(tmp_path, EXAMPLES / "hlavnicka.sh", reference / "data/public/pd_hlavnicka_updrs3_items.csv")
    patients, rbd = table_after_paths(done.stdout).iter_rows(named=True)
    assert (patients["people"], rbd["people"]) == (30, 50)
    assert patients["nontremor"] > rbd["nontremor"] + 1
    assert patients["tremor"] > rbd["tremor"]
    assert "total_differs" not in done.stderr
