"""Whether the HMM finds known states, their number, and the published fit to lung function."""

from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from hmm_reference import FEATURES, agreement, workload
from reference import parser_with_reference
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from nigra.models import ProgressiveHMM


def states(reference: Path) -> None:
    for seed in range(10):
        visits, began = workload(reference, seed=seed), process_time()
        model = ProgressiveHMM(FEATURES, seed=seed).fit(visits)
        seconds, found = process_time() - began, model.predict(visits, hindsight=True)["state"]
        print(f"Seed {seed}: {agreement(found, visits['true_state']):.1%} in their true state, {seconds:.1f} CPU s.")


def gaps(reference: Path) -> None:
    visits, rng, began = workload(reference), np.random.default_rng(0), process_time()
    visits = visits.with_columns(pl.when(pl.Series(rng.random(len(visits)) > 0.1)).then(name) for name in FEATURES)
    found = ProgressiveHMM(FEATURES).fit(visits).predict(visits, hindsight=True)["state"]
    print(f"{agreement(found, visits['true_state']):.1%} in their true state, {process_time() - began:.0f} CPU s.")


def count(reference: Path) -> None:
    for seed in range(5):
        visits, began = workload(reference, seed=seed), process_time()
        model = ProgressiveHMM(FEATURES, num_states=range(6, 11), seed=seed).fit(visits)
        print(f"Seed {seed}: chose {model.num_states_} of 6 to 10 states, {process_time() - began:.0f} CPU s.")


def lungs(reference: Path) -> None:
    visits = pl.read_csv(reference / "data/public/fev.csv", infer_schema_length=None).filter(pl.col("fev") != 999)
    visits = visits.with_columns(participant_id="ptnum", years=pl.col("days") / 365.25).sort("ptnum", "days")
    print("Published: means 97.9 and 51.8, effect -8.8.")
    for name, step in {"Daily": 1 / 365.25, "Monthly": 1 / 12, "Quarterly": 1 / 4}.items():
        model = ProgressiveHMM(["fev"], "acute", 2, step, personal_drug_effects=False).fit(visits)
        estimates = dict(model.summary().select("parameter", "estimate").iter_rows())
        means, effects = (np.array([estimates[f"{of}[{k}, fev]"] for k in (1, 2)]) for of in ("mean", "drug_effect"))
        occupancy = model.predict(visits, hindsight=True).select(r"^state_\d_probability$").mean().row(0)
        print(
            f"{name} steps: means {(means + effects * visits['acute'].mean()).round(1)}, effect "
            f"{effects @ occupancy:.1f}. A general optimiser's means: {direct_means(visits, step).round(1)}."
        )


def direct_means(visits: pl.DataFrame, step: float) -> np.ndarray:
    """The state means at the maximum of the same likelihood, written out and maximised without Nigra."""
    steps = ((pl.col("years") - pl.min("years")) / step + 0.5 + 1e-6).floor()
    table = visits.with_columns(
        pl.col("acute") - pl.mean("acute"),
        gap=step * steps.diff().over("ptnum"),
        place=pl.int_range(pl.len()).over("ptnum"),
    )
    fev, acute, gap = (
        table.pivot("ptnum", index="place", values=name).drop("place").to_numpy() for name in ("fev", "acute", "gap")
    )

    def misfit(x: np.ndarray) -> float:
        densities = np.nan_to_num([norm.pdf(fev, x[k] + x[2 + k] * acute, x[4 + k]) for k in (0, 1)], nan=1)
        well, total = expit(x[7]), 0.0
        for first, second, years in zip(*densities, np.nan_to_num(gap), strict=True):
            well = well * np.exp(-np.exp(x[6]) * years)
            density = well * first + (1 - well) * second
            well, total = well * first / density, total - np.log(density).sum()
        return total

    return minimize(misfit, [98, 52, -9, -9, 16, 17, -1.5, 2]).x[:2]


if __name__ == "__main__":
    checks, parser = {"states": states, "gaps": gaps, "count": count, "lungs": lungs}, parser_with_reference(__doc__)
    parser.add_argument("check", choices=checks)
    options = parser.parse_args()
    checks[options.check](options.reference)
