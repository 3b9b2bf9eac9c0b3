"""The part of `interfaces.py` that needs Nigra's libraries: one task a process, which prints any seconds as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from processes import first_and_again

from nigra import models

# Outcomes, each person's chance of each number of visits, the share of values that is missing, and of people.
SHAPES = {
    "3 outcomes": (3, {4: 0.5, 9: 0.5}, 0.0, 1.0),
    "17 outcomes": (17, {4: 0.5, 9: 0.5}, 0.0, 1 / 3),
    "mostly one visit": (5, {1: 0.8, 5: 0.2}, 0.0, 1.0),
    "60 visits": (5, {60: 1.0}, 0.0, 1 / 3),
    "mostly missing": (8, {10: 1.0}, 0.7, 1 / 3),
}
MAPPING = """source = "many"
time_unit = "years"
concepts = { y0 = { worse = "higher" } }
tables = [{ participant = "participant_id", time = "years", measures = { y0 = "y0" } }]
"""


def cohort(shape, people, seed):
    """People at their own stage and pace of a disease that levels off, seen over five years. No model here is true."""
    (width, lengths, missing, share), rng = SHAPES[shape], np.random.default_rng(seed)
    count = rng.choice(list(lengths), round(people * share), p=list(lengths.values()))
    person = np.arange(len(count)).repeat(count)
    years = np.concatenate([np.linspace(0, 5, each) for each in count])
    stage = rng.normal(0, 4, len(count))[person] + rng.lognormal(0, 0.3, len(count))[person] * years
    own = np.random.default_rng(seed + 1).uniform(0.5, 2, width) * np.tanh(stage / 12)[:, None]
    values = own + rng.normal(0, 0.3, (len(count), width))[person] + 0.2 * rng.standard_t(6, own.shape)
    values[rng.random(values.shape) < missing] = np.nan
    table = pl.DataFrame(values, [f"y{k}" for k in range(width)], nan_to_null=True)
    return table.with_columns(participant_id=person, years=years)


def planned(family):
    from nigra.etl.snapshot import Snapshot
    from nigra.serving.planning import with_best_source
    from nigra.workspace import Workspace

    return with_best_source(Snapshot.current(Workspace(Path("workspace"))), family, {}, lambda plan: plan)


def work(people, seed, task, *details):
    """What to time, once its input is ready."""
    if task == "scatter":
        (folder := Path(*details)).mkdir()
        (folder / "mapping.toml").write_text(MAPPING)
        for (person,), rows in cohort("3 outcomes", people, seed).group_by("participant_id"):
            rows.write_csv(folder / f"person-{person}.csv")
        return None
    if task == "batch":
        visits = planned("forecaster").visits.drop("visit_id", "label", "exam_left_out")
        return visits.with_columns(participant_id="new " + pl.col("participant_id")).write_csv(*details)
    if task == "shape":
        visits = cohort(details[1], people, seed)
        names = [name for name in visits.columns if name[0] == "y" and name != "years"]
        make = {
            "ltjmm": lambda: models.LTJMM(names),
            "hmm": lambda: models.ProgressiveHMM(names, dose=None),
            "forecaster": lambda: models.Forecaster(names),
        }
        return lambda: make[details[0]]().fit(visits).predict(visits)
    plan = planned(*details)
    if task == "fit":
        return lambda: plan.recipe.model.fit(plan.visits)
    if task == "plan_trial":
        from nigra.models.trial import Design, plan_trial

        patients, design = plan.visits.filter(cohort="patient"), Design.regular(years=2, every_months=6)
        return lambda: plan_trial(patients, "mds_updrs_total", design, enrich=["pigd"], adjust_for=["age", "moca"])
    from nigra.serving.registry import Registry
    from nigra.workspace import Workspace

    registry = Registry(Workspace(Path("workspace").resolve()))
    model = registry.load(registry.champion(*details)).model
    at = plan.visits.group_by("participant_id").agg(pl.col("years").max() + 1)
    return {
        "predict": lambda: model.predict(plan.visits),
        "forecast": lambda: model.forecast(plan.visits, at),
        "simulate": lambda: model.simulate(people if details[0] in ("hmm", "irt-led") else plan.visits),
    }[task]


if __name__ == "__main__":
    people, seed, longest, *task = sys.argv[1:]
    if call := work(int(people), int(seed), *task):
        print(json.dumps(first_and_again(call, float(longest))))
