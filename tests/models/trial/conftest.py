import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def simulation():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/trial_simulation.py")))


@pytest.fixture(scope="session")
def visits(simulation):
    return simulation.cohort(0, 300)
