import numpy as np
import pandas as pd
import pytest

from nigra.models import LTJMM


def test_one_outcome_is_the_linear_mixed_model_of_the_sleep_study(reference):
    """lme4's `Reaction ~ Days + (Days | Subject)`, whose correlation of 0.07 this model holds at zero."""
    visits = pd.read_csv(reference / "data/public/sleepstudy.csv")
    model = LTJMM(["Reaction"], transform=None).fit(visits.assign(participant_id=visits.Subject, years=visits.Days))
    draws = model.draws_
    assert model.converged_
    assert draws.beta.mean() == pytest.approx(251.405, abs=0.7)
    assert draws.gamma.mean() == pytest.approx(10.467, abs=0.3)
    assert (draws.beta.std(), draws.gamma.std()) == pytest.approx((6.825, 1.546), rel=0.2)
    assert np.median(draws.sigma) == pytest.approx(25.592, rel=0.02)
    assert np.median(draws.sd) == pytest.approx(5.922, rel=0.1)
    assert np.median(draws.gamma * np.exp(draws.tau / 2)) == pytest.approx(24.741, rel=0.1)


def test_later_latent_time_goes_with_earlier_death_in_liver_disease(reference):
    visits = pd.read_csv(reference / "data/public/pbcseq.csv")
    visits = visits.assign(participant_id=visits["id"], years=visits["day"] / 365.25, female=visits["sex"] == "f")
    outcomes, about = ["bili", "albumin", "protime", "platelet", "ast", "alk_phos", "chol"], ["age", "female"]
    model = LTJMM(outcomes, lower_is_worse=["albumin", "platelet"], covariates=about, variance_covariates=about)
    assert model.fit(visits[visits["id"] % 5 > 0]).converged_
    entry = visits[(visits["id"] % 5 == 0) & (visits["day"] == 0)]
    latent, lived = model.predict(entry)["latent_time"].to_numpy(), entry["futime"].to_numpy()
    died_first = (entry["status"].to_numpy() == 2)[:, None] & (lived[:, None] < lived)
    assert (latent[:, None] > latent)[died_first].mean() > 0.7


def test_defaults_converge_at_the_size_of_the_paper(workloads):
    visits, table, about = workloads["ltjmm"](), workloads["LTJMM_TABLE"], ["baseline_age", "female"]
    model = LTJMM(list(table), covariates=about, variance_covariates=about, transform=None).fit(visits)
    gamma, truth = model.draws_.gamma, np.array([row[3] for row in table.values()])
    assert model.converged_
    assert (np.abs(gamma.mean(axis=(0, 1)) - truth) < 3 * gamma.std(axis=(0, 1))).all()
    assert np.corrcoef(model.predict(visits)["time_shift"], visits["true_delta"])[0, 1] > 0.97
    shifts = model.predict(visits, hindsight=True).assign(true=visits["true_delta"]).drop_duplicates("participant_id")
    assert 0.93 < shifts.eval("time_shift_lower < true < time_shift_upper").mean() < 0.97
    assert 0.05 < np.mean(model.draws_.sigma[..., -1] < table["upsit"][4]) < 0.95  # of the outcome seen once
