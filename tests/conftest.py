import os
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def reference():
    """The folder of public data and reference workloads, which is not part of this repository."""
    folder = Path(os.environ.get("NIGRA_REFERENCE", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        refuse = pytest.fail if os.environ.get("CI") and "NIGRA_REFERENCE" in os.environ else pytest.skip
        refuse("needs the reference data: set NIGRA_REFERENCE to its folder")
    return folder


@pytest.fixture(scope="session")
def workloads(reference):
    """Cohort generators with a known truth that share no code with Nigra, by name."""
    return runpy.run_path(str(reference / "workloads.py"))
