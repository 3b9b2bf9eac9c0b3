"""Both steps together, trained on one synthetic study and judged on another."""

import numpy as np
import polars as pl
import pytest
from scipy.special import entr
from scipy.stats import spearmanr


@pytest.fixture
def belief(composed, probabilities):
    def mean_state_and_entropy(visits):
        found = probabilities(composed.predict(visits))
        return found @ np.arange(1, 9), entr(found).sum(axis=1)

    return mean_state_and_entropy


def test_converges_to_states_that_follow_the_disease_clock(composed, new_patients, belief):
    visits = new_patients[0].drop("cohort")
    assert composed.converged_
    assert spearmanr(belief(visits)[0], visits["clock"], nan_policy="omit").statistic > 0.65


def test_hiding_what_pdbp_lacks_widens_the_states_without_shifting_them(composed, new_patients, belief):
    kept = ("mds_updrs", "schwab_england", "moca", "epworth")
    visits = new_patients[0]
    whole, partial = (
        belief(visits),
        belief(visits.drop(name for name in composed.features if not name.startswith(kept))),
    )
    assert abs(np.nanmean(partial[0] - whole[0])) < 0.2
    assert np.nanmean(partial[1] - whole[1]) > 0


def test_a_missing_motor_exam_does_not_look_like_health_in_the_advanced(composed, new_patients, belief):
    visits = new_patients[0]
    advanced = (visits["clock"] > visits["clock"].quantile(0.8)).to_numpy()
    whole, partial = belief(visits), belief(visits.drop(r"^mds_updrs_3_.*$"))
    assert np.nanmean(partial[0][advanced]) > np.nanmean(whole[0]) + 1
    assert np.nanmean(partial[1] - whole[1]) > 0.1


def test_treatment_does_not_move_the_state(new_patients, belief):
    """In the synthetic study an OFF exam is that of the untreated disease."""
    on, off = new_patients
    both = on["mds_updrs_3_1"].is_not_null() & off["mds_updrs_3_1"].is_not_null()
    treated, untreated = belief(on.filter(both))[0], belief(off.filter(both).with_columns(ledd=0))[0]
    year = on.filter(both)["years"].round().cast(int).to_numpy()
    assert np.abs(np.bincount(year, treated - untreated) / np.bincount(year)).max() < 0.2


def test_the_drug_eases_the_motor_exam(composed):
    effects = composed.summary().filter(pl.col("parameter").str.contains(r"drug_effect\[\d, mds_updrs_3_14\]"))
    assert len(effects) == 8
    assert effects["estimate"].max() < 0


@pytest.mark.parametrize("hindsight", [False, True])
def test_probabilities_are_calibrated_though_personal_effects_make_them_approximate(composed, probabilities, hindsight):
    visits = composed.simulate(1000, years=np.arange(12) / 2)
    found = probabilities(composed.predict(visits, hindsight)).ravel()
    happened, band = np.eye(8)[visits["true_state"].to_numpy() - 1].ravel(), np.minimum(found * 5, 4).astype(int)
    assert np.bincount(band, happened - found) / np.bincount(band) == pytest.approx(0, abs=0.05)
