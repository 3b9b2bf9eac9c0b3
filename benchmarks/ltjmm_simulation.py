"""The simulation study of the LTJMM-H paper (section 3, Table 1), printed as Markdown beside the paper's figures.

The paper leaves the number of visits open; here everyone has five.
"""

import argparse

import numpy as np
import polars as pl

from nigra.models import LTJMM

PEOPLE, VISITS = 100, 5
OUTCOMES, COVARIATES = ["y1", "y2", "y3", "y4", "y5"], ["x1", "x2"]
CRITERIA = {"waic": "61%", "looic": "63%", "person_looic": ""}  # with the paper's "% best"
# Table 1: the truth, then bias and coverage under LTJMM-H, then under LTJMM.
PAPER = {
    "beta[y1,intercept]": (-31.7, 1.6929, 0.86, 1.7119, 0.86),
    "beta[y1,x1]": (-2.06, 0.1139, 0.94, 0.0957, 0.98),
    "beta[y1,x2]": (0.12, -0.0314, 0.90, -0.0312, 0.88),
    "beta[y2,intercept]": (-30.7, 0.8346, 0.93, 0.8408, 0.93),
    "beta[y2,x1]": (0.52, 0.0138, 0.97, 0.0072, 0.95),
    "beta[y2,x2]": (0.06, -0.0156, 0.93, -0.0154, 0.92),
    "beta[y3,intercept]": (-7.6, 1.3147, 0.97, 1.3778, 0.98),
    "beta[y3,x1]": (3.9, 0.3746, 0.95, 0.3227, 0.98),
    "beta[y3,x2]": (0.28, -0.031, 0.98, -0.0304, 0.96),
    "beta[y4,intercept]": (17.2, -0.5776, 1.0, -0.399, 1.0),
    "beta[y4,x1]": (-1.56, 1.1918, 0.98, 1.0105, 0.98),
    "beta[y4,x2]": (0.08, -0.0145, 1.0, -0.0114, 1.0),
    "beta[y5,intercept]": (-36.2, 8.2043, 0.74, 8.2752, 0.73),
    "beta[y5,x1]": (-1.4, 0.3505, 0.97, 0.2837, 0.97),
    "beta[y5,x2]": (0.18, -0.1564, 0.68, -0.1553, 0.74),
    "gamma[y1]": (0.15, 0.0106, 0.96, 0.0105, 0.97),
    "gamma[y2]": (0.09, 0.0064, 0.98, 0.0063, 0.98),
    "gamma[y3]": (0.6, 0.0461, 0.96, 0.0457, 0.94),
    "gamma[y4]": (2.2, 0.1588, 0.97, 0.1576, 0.95),
    "gamma[y5]": (0.8, 0.0577, 0.98, 0.0573, 0.97),
    "sd[intercept:y1]": (3.2, -0.0548, 0.96, -0.0574, 0.96),
    "sd[intercept:y2]": (1.6, -0.021, 0.97, -0.0203, 0.97),
    "sd[intercept:y3]": (5.6, -0.0224, 0.95, -0.0218, 0.95),
    "sd[intercept:y4]": (7.1, 0.08, 0.96, 0.0781, 0.95),
    "sd[slope:y1]": (0.6, -0.007, 0.90, -0.0054, 0.90),
    "sd[slope:y2]": (0.47, 0.0209, 0.93, 0.0214, 0.94),
    "sd[slope:y3]": (1.17, 0.0022, 0.96, 0.0033, 0.97),
    "sd[slope:y4]": (3.7, -0.1244, 0.92, -0.1267, 0.91),
    "sd[slope:y5]": (5.7, 0.0657, 0.96, 0.0657, 0.96),
    "sigma[y1]": (3.1, 0.0198, 0.93, 0.02, 0.93),
    "sigma[y2]": (1.6, 0.0229, 0.97, 0.0226, 0.95),
    "sigma[y3]": (4.8, 0.0556, 0.95, 0.0552, 0.97),
    "sigma[y4]": (5.8, 0.0601, 0.94, 0.0602, 0.94),
    "sigma[y5]": (1.6, -0.0006, 0.96, -0.0002, 0.97),
    "tau[intercept]": (3.6, -0.1314, 0.95, 2.1513, 0.0),
    "tau[x1]": (-1.5, 0.0131, 0.97, None, None),
    "tau[x2]": (0.05, 0.0002, 0.95, None, None),
}


def truth(prefix: str) -> np.ndarray:
    return np.array([row[0] for name, row in PAPER.items() if name.startswith(prefix)])


def draw(seed: int) -> pl.DataFrame:
    """One data set, from the paper's equation and not from the model's own simulator."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(PEOPLE), VISITS)
    design = np.column_stack([np.ones(PEOPLE), rng.random(PEOPLE) < 0.5, rng.normal(55, 5, PEOPLE)])
    shift, years = rng.normal(0, np.exp(design @ truth("tau") / 2)), rng.uniform(0, 6, len(person))
    free, slopes = rng.normal(0, truth("sd[intercept"), (PEOPLE, 4)), rng.normal(0, truth("sd[slope"), (PEOPLE, 5))
    levels = design @ truth("beta").reshape(5, 3).T + np.column_stack([free, -free.sum(axis=1)])
    means = levels[person] + np.outer(years + shift[person], truth("gamma")) + slopes[person] * years[:, None]
    table = np.column_stack([person, years, design[person, 1:], rng.normal(means, truth("sigma"))])
    return pl.DataFrame(table, ["participant_id", "years", *COVARIATES, *OUTCOMES], orient="row")


def fit(seed: int, variance_covariates: list[str]) -> pl.DataFrame:
    """A row per parameter of the paper's table, with the fit's verdict and criteria beside each."""
    visits = draw(seed)
    model = LTJMM(OUTCOMES, covariates=COVARIATES, variance_covariates=variance_covariates, transform=None, seed=seed)
    estimates = model.fit(visits).summary().filter(pl.col("parameter").is_in(list(PAPER)))
    true = pl.col("parameter").replace_strict({name: row[0] for name, row in PAPER.items()})
    return estimates.select(
        "parameter",
        bias=pl.col("estimate") - true,
        coverage=true.is_between("lower", "upper"),
        seed=seed,
        converged=model.converged_,
        **model.criteria(visits),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    seeds = range(parser.parse_args().data_sets)
    fits = [pl.concat(fit(seed, variance_covariates) for seed in seeds) for variance_covariates in (COVARIATES, [])]

    print("| Parameter | Truth | H: bias | H: coverage | Plain: bias | Plain: coverage |\n" + "|---" * 6 + "|")
    for name, (true, *papers) in PAPER.items():
        ours = [each.filter(parameter=name)[column].mean() for each in fits for column in ("bias", "coverage")]
        cells = [
            "" if mine is None else f"{mine:{style}} ({theirs:{style}})"
            for mine, theirs, style in zip(ours, papers, [".3f", ".2f"] * 2, strict=True)
        ]
        print(f"| `{name}` | {true} | {' | '.join(cells)} |")
    runs = [each.unique("seed", maintain_order=True) for each in fits]
    for title, each, run, column in zip(("LTJMM-H", "LTJMM"), fits, runs, (2, 4), strict=True):
        theirs = np.mean([row[column] for row in PAPER.values() if row[column] is not None])
        print(
            f"{title}: mean coverage {each['coverage'].mean():.1%} ({theirs:.1%}); {run['converged'].sum()} converged"
        )
    for name, theirs in CRITERIA.items():
        print(f"LTJMM-H best by {name}: {(runs[0][name] < runs[1][name]).mean():.0%} ({theirs or 'not in the paper'})")


if __name__ == "__main__":
    main()
