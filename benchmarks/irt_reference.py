"""What IRT-LED's benchmarks share: the workload, R's fits, and exact likelihoods that use none of the model's code."""

import os
import runpy
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp
from scipy.stats import norm

from nigra.models import GradedResponse

type ItemValues = dict[str, list[float]]  # by item: its discrimination, then its intercepts
SEVERITIES = np.linspace(-9, 9, 721)
START_FACTORS, RATE_FACTORS = np.linspace(-7, 7, 113), np.linspace(-7, 7, 351)  # in SDs


def workload(reference: Path, people: int = 128, seed: int = 0) -> pl.DataFrame:
    """A cohort drawn from the paper's Model 3."""
    return pl.from_pandas(runpy.run_path(str(reference / "workloads.py"))["irt_led"](people, seed))


def run_r(rscript: Path, task: str, data: pl.DataFrame, *arguments: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := Path(folder, "data.csv"))
        command = [rscript, Path(__file__).with_name("irt_peers.R"), task, path, *map(str, arguments)]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        output = subprocess.run(command, env=one_thread, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: float(value) for name, value in (line.split(",") for line in output.splitlines())}


def mirt_items(result: Mapping[str, float], names: list[str]) -> ItemValues:
    return {name: [value for key, value in result.items() if key.startswith(f"{name} ")] for name in names}


def our_items(model: GradedResponse) -> ItemValues:
    return {item.name: [item.discrimination, *item.intercepts] for item in model.items_}


def item_log_likelihood(items: ItemValues, exams: pl.DataFrame) -> float:
    """Of complete exams, with a category for each rating that occurs."""
    joint = np.tile(_log_weights(SEVERITIES), (exams.height, 1))
    for name, (slope, *intercepts) in items.items():
        at_least = expit(slope * SEVERITIES + np.array([np.inf, *intercepts, -np.inf])[:, None])
        joint += np.log((-np.diff(at_least, axis=0)).clip(1e-300))[exams[name].rank("dense").to_numpy() - 1]
    return float(logsumexp(joint, axis=1).sum())


def dose_log_likelihood(values: Mapping[str, float], doses: pl.DataFrame) -> float:
    """Of Model 3 with known severities, on a dense, fixed grid of both personal factors."""
    total, noise = 0.0, values["sd[noise]"]
    weights = _log_weights(START_FACTORS)[:, None] + _log_weights(RATE_FACTORS)
    for person in doses.partition_by("person"):
        age, nontremor, tremor = person.select("age", "nontremor", "tremor").row(0)
        start = values["start"] + values["start[age]"] * age + values["start[nontremor]"] * nontremor
        starts = start * np.exp(values["sd[log_start]"] * START_FACTORS)[:, None]
        log_rates = values["log_rate[nontremor-tremor]"] * (nontremor - tremor) + values["sd[log_rate]"] * RATE_FACTORS
        left = np.exp(-np.outer(person["months"], values["rate"] * np.exp(log_rates)))
        rest = person["ledd"].to_numpy()[:, None] - (values["ceiling"] + values["ceiling[age]"] * age) * (1 - left)
        squares = (rest**2).sum(axis=0) - 2 * starts * (rest * left).sum(axis=0) + starts**2 * (left**2).sum(axis=0)
        joint = weights - squares / (2 * noise**2)
        total += np.log(np.exp((joint - joint.max()).clip(-60)).sum()) + joint.max()
    return float(total - doses.height * np.log(noise * np.sqrt(2 * np.pi)))


def _log_weights(grid: np.ndarray) -> np.ndarray:
    return norm.logpdf(grid) + np.log(grid[1] - grid[0])
