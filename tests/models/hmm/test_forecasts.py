import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from nigra.errors import InputError
from nigra.models.hmm.forecasting import mixture_quantiles


def test_intervals_cover_new_observations_under_the_stated_dose(model, draw, truth):
    visits = draw(400, 8)
    seen, later = visits.filter(pl.col("years") <= 2), visits.filter(pl.col("years") >= 3)
    forecast, actual = model.forecast(seen, later), later.select(truth.features).to_numpy().ravel()
    assert forecast["outcome"].to_list() == truth.features * len(later)
    assert ((forecast["lower"] < actual) & (forecast["upper"] > actual)).mean() == pytest.approx(0.95, abs=0.015)
    assert (forecast["median"] > actual).mean() == pytest.approx(0.5, abs=0.03)


def test_without_a_stated_dose_the_last_one_holds(model, draw):
    visits = draw(5, 9)
    at = visits.group_by("participant_id", maintain_order=True).agg(pl.col("ledd").last()).with_columns(years=6.0)
    assert model.forecast(visits, at.drop("ledd")).equals(model.forecast(visits, at))
    assert not model.forecast(visits, at.with_columns(ledd=0)).equals(model.forecast(visits, at))
    with pytest.raises(InputError, match="negative"):
        model.forecast(visits, at.with_columns(ledd=-1))


def test_states_move_by_the_transition_matrix(model, draw, probabilities):
    visits = draw(8, 10).filter(pl.col("years") == 0)
    ahead = model.forecast_states(visits, visits.with_columns(years=2.0).reverse())
    expected = probabilities(model.predict(visits)) @ np.linalg.matrix_power(model.parameters_.transition, 8)
    assert probabilities(ahead) == pytest.approx(expected[::-1])
    assert ahead.columns == model.predict(visits).columns


def test_time_to_terminal_matches_stepping_the_chain(model, draw, probabilities):
    visits = draw(20, 11)
    belief, transition = probabilities(model.predict(visits)), model.parameters_.transition
    arrived = np.array([belief @ np.linalg.matrix_power(transition, steps)[:, -1] for steps in range(300)])
    times = model.time_to_terminal(visits)
    for suffix, level in (("", 0.5), ("_lower", 0.025), ("_upper", 0.975)):
        assert times[f"years_to_terminal{suffix}"].to_list() == ((arrived >= level).argmax(axis=0) / 4).tolist()


def test_a_strong_responder_is_recognised(model, truth):
    doses, response = np.tile([0, 900.0], 20), truth.drug_effects[2] + [-0.002, 0, 0]
    values = truth.means[2] + doses[:, None] * response
    visits = pl.DataFrame(values, truth.features).with_columns(participant_id=1, years=np.arange(40) / 4, ledd=doses)
    found = model.drug_response(visits)
    assert found["median"].to_numpy() == pytest.approx(response, abs=3e-4)
    assert found["upper"][0] < truth.drug_effects[2, 0]


@pytest.mark.parametrize("spread", [0.1, 1, 5, 50, 1000])
def test_a_mixtures_quantiles_have_their_levels_however_far_apart_its_parts_are(spread):
    rng, levels = np.random.default_rng(0), np.array([0.001, 0.025, 0.3, 0.5, 0.975])
    weights = rng.dirichlet(np.full(8, 0.3), 500)
    means, sds = rng.normal(0, spread, (500, 8, 3)), rng.lognormal(0, 0.5, (500, 8, 3))
    found = mixture_quantiles(weights, means, sds**2, levels)
    below = np.einsum("rk,rkml->rml", weights, ndtr((found[:, None] - means[..., None]) / sds[..., None]))
    assert np.abs(below - levels).max() < 1e-6
