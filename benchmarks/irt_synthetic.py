"""IRT-LED on the synthetic study and clinic, whose doses follow another model: convergence, and forecasts' coverage."""

import polars as pl

from nigra.models import IRTLED
from nigra.models.irt.dose_checks import paper_models
from nigra.models.irt.exams import MDS_NONTREMOR_ITEMS, MDS_TREMOR_ITEMS
from nigra.synth import simulate

COHORTS, PEOPLE = 6, 900
MODELS = {"clinic": IRTLED(), "ppmi": IRTLED(MDS_TREMOR_ITEMS, MDS_NONTREMOR_ITEMS)}


def patients(seed: int) -> pl.DataFrame:
    truth, keys = simulate(PEOPLE, seed), ["source", "source_id"]
    exams = truth.observations.filter(pl.col("med_state").is_in(["untreated", "off"]))
    people = truth.participants.filter(cohort="patient").select(*keys, "treatment_start_years")
    wide = exams.pivot("concept", index=[*keys, "label"], values="value")
    visits = truth.visits.join(people, on=keys).join(wide, on=[*keys, "label"], how="left")
    return visits.with_columns(participant_id=pl.col("source_id").rank("dense").over("source"))


def later_doses(model: IRTLED, visits: pl.DataFrame) -> pl.DataFrame:
    """Whether each dose after two years of treatment is in its interval, without and with the earlier doses."""
    is_early = pl.col("years") <= pl.col("treatment_start_years") + 2
    early, late = visits.filter(is_early), visits.filter(~is_early, pl.col("ledd") > 0)
    shown = {"the exam alone": early.with_columns(ledd=None), "two years of doses": early}
    forecasts = {name: model.forecast(rows, late) for name, rows in shown.items()}
    return pl.DataFrame(
        {name: late["ledd"].is_between(each["lower"], each["upper"]) for name, each in forecasts.items()}
    )


def main() -> None:
    cohorts, is_held_out = [patients(seed) for seed in range(COHORTS)], pl.col("participant_id") % 5 == 0
    for source, model in MODELS.items():
        converged, covered = [], []
        for visits in (cohort.filter(source=source) for cohort in cohorts):
            fits = paper_models(model, visits.filter(~is_held_out))
            converged += [fit.converged_ for fit in fits.values()]
            covered.append(later_doses(fits[3], visits.filter(is_held_out)))
        shares = ", ".join(f"{each.mean():.1%} from {each.name}" for each in pl.concat(covered))
        print(f"{source}: {sum(converged)} of {len(converged)} fits converged. Intervals cover {shares}.")


if __name__ == "__main__":
    main()
