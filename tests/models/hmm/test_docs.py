import re
from pathlib import Path


def test_the_documented_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "hmm.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["model"].converged_
    assert len(names["scores"]) == len(names["patients"])
