"""Both steps together on the synthetic study: missing instruments, treatment, and how stable the states are.

Each model is fitted to one cohort and judged on the patients of another.
"""

from time import process_time

import numpy as np
import polars as pl
from hmm_reference import agreement, composed, study
from scipy.special import entr
from scipy.stats import spearmanr

from nigra.models import ProgressiveHMM

IN_PDBP = ("mds_updrs", "schwab_england", "moca", "epworth")
COHORTS = range(3, 7)


def belief(model: ProgressiveHMM, visits: pl.DataFrame) -> np.ndarray:
    """The mean state as of each visit, and the entropy of its probabilities."""
    found = model.predict(visits).select(r"^state_\d+_probability$").to_numpy()
    return np.stack([found @ np.arange(1, model.num_states_ + 1), entr(found).sum(axis=1)])


def judge(model: ProgressiveHMM, on: pl.DataFrame, off: pl.DataFrame) -> None:
    whole = belief(model, on)
    print(f"  Rank correlation with the disease clock: {spearmanr(whole[0], on['clock'], nan_policy='omit')[0]:.2f}.")
    hidden = {"what PDBP lacks": [name for name in model.features if not name.startswith(IN_PDBP)]}
    for name, columns in (hidden | {"Part III": [r"^mds_updrs_3_.*$"]}).items():
        shift, widening = np.nanmean(belief(model, on.drop(columns)) - whole, axis=1)
        print(f"  Without {name}: mean state {shift:+.3f}, entropy {widening:+.4f} on {np.nanmean(whole[1]):.3f}.")
    # An OFF exam of the synthetic study is that of the untreated disease.
    both = on["mds_updrs_3_1"].is_not_null() & off["mds_updrs_3_1"].is_not_null()
    on, off = on.filter(both), off.filter(both).with_columns(ledd=0)
    apart, year = belief(model, on)[0] - belief(model, off)[0], on["years"].round().cast(int).to_numpy()
    yearly, typical = np.bincount(year, apart) / np.bincount(year), np.abs(apart[on["ledd"].to_numpy() > 0]).mean()
    print(
        f"  Treated less untreated: {apart.mean():+.3f}, at most {np.abs(yearly).max():.2f} in a year; "
        f"a treated visit differs by {typical:.2f} either way."
    )


def main() -> None:
    on, off = (study(11, exams).filter(cohort="patient") for exams in ("on", "off"))
    keys = ["participant_id", "years"]
    off = on.select(keys).join(off, keys, how="left", maintain_order="left")
    for cohort in COHORTS:
        visits, began = study(cohort), process_time()
        model = composed().fit(visits)
        print(f"Cohort {cohort}: {len(visits)} visits, {process_time() - began:.1f} CPU s.")
        judge(model, on, off)
        person, patients = pl.col("participant_id").rank("dense"), visits.filter(cohort="patient")
        others = {
            "another seed": composed(1).fit(visits),
            "2% fewer people": composed().fit(visits.filter(person % 50 > 0)),
            "20% fewer people": composed().fit(visits.filter(person % 5 > 0)),
            "12 random starts": composed().set_params(num_starts=12).fit(visits),
        }
        for name, other in others.items():
            same = agreement(*(each.predict(patients, hindsight=True)["state"] for each in (model, other)))
            alike = spearmanr(belief(model, on)[0], belief(other, on)[0], nan_policy="omit")[0]
            print(f"  With {name}: {same:.0%} of visits in the same state; mean states correlate at {alike:.2f}.")
        gain = others["12 random starts"].metrics()["bound_per_visit"] - model.metrics()["bound_per_visit"]
        print(f"  Those starts change the bound by {gain:+.3f} a visit.")


if __name__ == "__main__":
    main()
