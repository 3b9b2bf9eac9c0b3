import re
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment

from nigra.models import ContrastiveLVM, ProgressiveHMM
from nigra.synth import simulate

TRUTH = SimpleNamespace(
    features=["a", "b", "c"],
    initial=np.array([0.6, 0.3, 0.1]),
    transition=np.array([[0.9, 0.07, 0.03], [0, 0.92, 0.08], [0, 0, 1]]),
    means=np.array([[10.0, 0, -2], [13, 1, -2], [15, 4, 0]]),
    drug_effects=np.array([[-2.0, 0, 1], [-3, -1, 0], [-1, -2, 1]]) / 1000,
    personal_sd=1 / 1000,
    sd=1.0,
)
SCALES = ["schwab_england", "moca", "epworth", "hvlt_recall", "hvlt_retention", "hvlt_discrimination", "benton", "lns"]
SCALES += ["sdmt", "semantic_fluency", "gds", "stai_state", "stai_trait", "scopa_aut", "rbdsq", "quip"]


def draw_cohort(people, seed, offset_sd=0.0):
    """Three states, with missed visits and a dose that starts and climbs."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(people):
        state, start = rng.choice(3, p=TRUTH.initial), rng.integers(1, 8)
        response, offset = rng.normal(0, TRUTH.personal_sd, 3), rng.normal(0, offset_sd, 3)
        for step in range(16):
            dose = float(step >= start) * (300 + 50 * (step - start))
            if step == 0 or rng.random() < 0.6:
                mean = TRUTH.means[state] + offset + (TRUTH.drug_effects[state] + response) * dose
                rows.append((person, step / 4, dose, *rng.normal(mean, TRUTH.sd), state + 1))
            state = rng.choice(3, p=TRUTH.transition[state])
    return pl.DataFrame(rows, ["participant_id", "years", "ledd", *TRUTH.features, "true_state"], orient="row")


def study_visits(seed, states):
    """The synthetic study's patients and controls before DBS, with motor exams in `states`, and its features."""
    truth, keys = simulate(480, seed), ["source", "source_id"]
    exams = truth.observations.filter(pl.col("med_state").is_in(states).fill_null(True))
    wide = exams.pivot("concept", index=[*keys, "label"], values="value", aggregate_function="first")
    visits = truth.visits.join(wide, on=[*keys, "label"]).join(truth.participants, on=keys)
    visits = visits.filter(
        "enrolled",
        pl.col("source") == "ppmi",
        pl.col("cohort").is_in(["patient", "control"]),
        (pl.col("years") < pl.col("dbs_years")).fill_null(True),
    )
    features = [name for name in wide.columns if re.match(r"mds_updrs_[123]_|sbr_(?!striatum)", name)] + SCALES
    clock = pl.col("true_clock") + pl.col("true_speed") * pl.col("years")
    return visits.with_columns(participant_id="source_id", clock=clock).sort("source_id", "years"), features


@pytest.fixture(scope="session")
def truth():
    return TRUTH


@pytest.fixture(scope="session")
def draw():
    return draw_cohort


@pytest.fixture(scope="session")
def cohort():
    return draw_cohort(300, seed=0)


@pytest.fixture(scope="session")
def model(cohort):
    return ProgressiveHMM(TRUTH.features, num_states=3).fit(cohort)


@pytest.fixture(scope="session")
def composed():
    visits, features = study_visits(10, ["untreated", "on"])
    return ProgressiveHMM(features, contrast=ContrastiveLVM(features, group="cohort")).fit(visits)


@pytest.fixture(scope="session")
def new_patients():
    """The same new patients examined ON and OFF, row for row."""
    on, off = (
        study_visits(11, ["untreated", state])[0].filter(pl.col("cohort") == "patient") for state in ("on", "off")
    )
    keys = ["participant_id", "years"]
    return on, on.select(keys).join(off, on=keys, how="left", maintain_order="left")


@pytest.fixture(scope="session")
def probabilities():
    return lambda scores: scores.select(r"^state_\d+_probability$").to_numpy()


@pytest.fixture(scope="session")
def agreement():
    def after_matching(found, true):
        table = np.zeros((20, 20))
        np.add.at(table, (np.asarray(found), np.asarray(true)), 1)
        return table[linear_sum_assignment(table, maximize=True)].sum() / table.sum()

    return after_matching
