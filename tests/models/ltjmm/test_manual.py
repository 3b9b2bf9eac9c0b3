import re
from pathlib import Path

import numpy as np


def test_the_example_runs_and_finds_the_stages():
    page = (Path(__file__).parents[3] / "docs/ltjmm.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["model"].converged_
    assert np.corrcoef(names["model"].predict(names["visits"])["latent_time"], names["stage"])[0, 1] > 0.9
