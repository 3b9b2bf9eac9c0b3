"""The LTJMM-H at the paper's size on three seeds, against the same model in plain PyMC with every effect sampled.

The measure is the least bulk ESS among the gammas of the repeated outcomes, per CPU second. Ours counts the whole fit,
and the first also its imports. The plain model's counts tuning and sampling, but not compilation.
"""

from contextlib import suppress
from itertools import product
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd
from ltjmm_reference import COVARIATES, workload
from reference import parser_with_reference

SEEDS = (1, 2, 3)
FORMS, ADAPTATIONS = ("non-centred", "centred shift", "centred"), ("diag", "low_rank")
POPULATION = ["beta", "gamma", "sigma", "tau", "covariance"]


def plain_model(visits: pd.DataFrame, outcomes: list[str], form: str) -> Any:
    """The documented model and priors, on standardised data. The last outcome is the one seen once."""
    import pymc as pm
    import pytensor.tensor as pt

    def design(covariates: pd.DataFrame) -> np.ndarray:
        return np.column_stack([np.ones(len(covariates)), (covariates - covariates.mean()) / covariates.std(ddof=0)])

    spread, person = visits[outcomes].std(ddof=0).to_numpy(), visits["participant_id"].to_numpy()
    values, years = design(visits[outcomes])[:, 1:], visits["years"].to_numpy() / np.sqrt(np.mean(visits["years"] ** 2))
    x, z = design(visits[COVARIATES]), design(visits.groupby("participant_id")[COVARIATES].first())
    (row, outcome), repeated = np.nonzero(~np.isnan(values)), len(outcomes) - 1
    free = 2 * repeated
    with pm.Model() as model:
        beta, tau = pm.Normal("beta", 0, 10, shape=(3, len(outcomes))), pm.Normal("tau", 0, 10, shape=3)
        gamma = pm.HalfNormal("gamma", 10, shape=len(outcomes), initval=np.full(len(outcomes), 0.2))
        sigma = pm.HalfCauchy("sigma", 2.5, shape=len(outcomes), initval=np.full(len(outcomes), 0.4))
        pm.Potential("seen_once", -free / 2 * sigma[-1] ** 2)
        factor, *_ = pm.LKJCholeskyCov("covariance", n=free, eta=2, sd_dist=pm.HalfCauchy.dist(2.5, shape=free))
        if form == "centred":
            effects = pm.MvNormal("effects", np.zeros(free), chol=factor, shape=(len(z), free))
        else:
            effects = pm.Normal("effects", shape=(len(z), free)) @ factor.T
        if form == "non-centred":
            shift = pm.Normal("shift", shape=len(z)) * pt.exp(z @ tau / 2)
        else:
            shift = pm.Normal("shift", 0, pt.exp(z @ tau / 2))
        intercepts = effects[:, :repeated] @ np.column_stack([np.eye(repeated), -spread[:-1] / spread[-1]])
        slopes = effects[:, repeated:] @ np.eye(repeated, len(outcomes)) + gamma
        # The covariates are at baseline, so each person has one line per outcome.
        levels = x[np.unique(person, return_index=True)[1]] @ beta + intercepts + shift[:, None] * gamma
        cell = person[row] * len(outcomes) + outcome
        mean = levels.ravel()[cell] + slopes.ravel()[cell] * years[row]
        pm.Normal("y", mean, sigma[outcome], observed=values[row, outcome])
    return model


def plain_rate(visits: pd.DataFrame, outcomes: list[str], form: str, adaptation: str, seconds: float) -> float:
    """Sample for so many CPU `seconds`, print the diagnostics, and return the ESS per second."""
    import arviz
    import nutpie

    compiled = nutpie.compile_pymc_model(plain_model(visits, outcomes, form), var_names=POPULATION)
    options = {"chains": 2, "cores": 2, "tune": 400, "draws": 100_000, "seed": 0, "adaptation": adaptation}
    began = process_time()
    sampler = nutpie.sample(compiled, **options, save_warmup=False, progress_bar=False, blocking=False)
    while process_time() - began < seconds:
        with suppress(TimeoutError):
            sampler.wait(timeout=0.5)
    spent, trace = process_time() - began, sampler.abort()
    title = f"Plain PyMC, {form}, {adaptation}, {spent:.0f} CPU s"
    count = int(trace["posterior/gamma"].notnull().all(["chain", "gamma_dim_0"]).sum())
    if count < 10:
        print(f"{title}: still tuning.", flush=True)
        return 0.0
    draws = trace["posterior"].to_dataset()[POPULATION].isel(draw=slice(count))
    ess, r_hat = float(arviz.ess(draws)["gamma"][:-1].min()), arviz.rhat(draws)
    print(
        f"{title}: 2 x {count} draws, gamma ESS {ess:.0f} = {ess / spent:.3f} a second; largest R-hat "
        f"{max(float(each.max()) for each in r_hat.values()):.2f}, of those gammas {r_hat['gamma'][:-1].max():.2f}.",
        flush=True,
    )
    return ess / spent


def main() -> None:
    parser = parser_with_reference(__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="CPU seconds for the plain model; 0 skips it")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS[:1])
    parser.add_argument("--adaptations", nargs="+", choices=ADAPTATIONS, default=ADAPTATIONS[:1])
    options, rates = parser.parse_args(), []
    for seed in SEEDS:
        model, visits = workload(options.reference, seed=seed)
        began, began_cpu = perf_counter(), process_time()
        summary = model.fit(visits).summary().set_index("parameter")
        wall, spent = perf_counter() - began, process_time() - began_cpu
        ess = summary.loc[[f"gamma[{name}]" for name in model.outcomes[:-1]], "ess_bulk"].min()
        rates.append(ess / spent)
        print(f"Seed {seed}: {wall:.1f} s, {spent:.1f} CPU s, gamma ESS {ess:.0f} = {rates[-1]:.0f} a second.")
        shifts = model.predict(visits, hindsight=True).assign(true=visits["true_delta"])
        covered = shifts.drop_duplicates("participant_id").eval("time_shift_lower < true < time_shift_upper").mean()
        sigma = summary.loc[f"sigma[{model.outcomes[-1]}]", ["estimate", "lower", "upper"]]
        print(f"  {model.convergence_}")
        print("  Time shifts covered: {:.1%}. Sigma seen once: {:.2f} ({:.2f} to {:.2f}).".format(covered, *sigma))
    if options.seconds:
        model, visits = workload(options.reference, seed=SEEDS[0])
        settings = product(options.forms, options.adaptations)
        if best := max(plain_rate(visits, model.outcomes, *each, options.seconds) for each in settings):
            print(f"Ours over the plain model's best: {', '.join(f'{rate / best:,.0f}' for rate in rates)} times.")


if __name__ == "__main__":
    main()
