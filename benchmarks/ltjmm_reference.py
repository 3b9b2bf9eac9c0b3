"""What the LTJMM's benchmarks take from the folder of reference data and workloads."""

import runpy
from pathlib import Path
from typing import Any

import pandas as pd

from nigra.models import LTJMM

COVARIATES = ["baseline_age", "female"]


def workload(reference: Path, people: int = 900, seed: int = 1, **settings: Any) -> tuple[LTJMM, pd.DataFrame]:
    """A cohort drawn from the paper's Table 4, and the model that it follows. Its outcomes are already normal."""
    workloads = runpy.run_path(str(reference / "workloads.py"))
    model = LTJMM(list(workloads["LTJMM_TABLE"]), covariates=COVARIATES, variance_covariates=COVARIATES, transform=None)
    return model.set_params(**settings), workloads["ltjmm"](people, seed)
