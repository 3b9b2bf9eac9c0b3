import numpy as np
import pytest
from scipy import stats

from nigra.errors import UnsupportedDataError
from nigra.models.scales import Scale


def learn(values, group=None, sign=1.0, person=None):
    group = np.full(len(values), -1) if group is None else group
    return Scale.normal_scores("scale", values, np.arange(len(values)) if person is None else person, group, sign)


@pytest.fixture(params=["skewed", "tied at zero", "signed", "few", "binary"])
def values(request):
    rng = np.random.default_rng(0)
    return {
        "skewed": rng.lognormal(size=2000),
        "tied at zero": rng.poisson(3, 2000) * (rng.random(2000) < 0.4) / 5,
        "signed": rng.normal(size=300),
        "few": rng.normal(size=8),
        "binary": 1.0 * (rng.random(100) < 0.2),
    }[request.param]


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_strictly_monotone_far_beyond_the_data_and_invertible(values, sign):
    scale = learn(values, sign=sign)
    grid = np.linspace(values.min() - 100, values.max() + 100, 20001)
    assert (sign * np.diff(scale.to_scores(grid)) > 0).all()
    np.testing.assert_allclose(scale.to_values(scale.to_scores(values)), values, atol=1e-9)


def test_ties_take_their_weighted_mid_rank():
    # Each group weighs a half: the zeros hold 3/8, the ones 1/8 + 1/4 and the twos 1/4.
    values, group = np.repeat([0.0, 1, 1, 2], [300, 100, 10, 10]), np.repeat([0, 1], [400, 20])
    expected = stats.norm.ppf([3 / 16, 9 / 16, 14 / 16])
    np.testing.assert_allclose(learn(values, group).to_scores(np.arange(3.0)), expected)


def test_follows_the_ranks():
    values = np.random.default_rng(1).lognormal(size=3000)
    exact = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    assert np.abs(learn(values).to_scores(values) - exact)[np.abs(exact) < 2.5].max() < 0.05


@pytest.mark.parametrize("label", [-1, 1])
def test_an_unknown_or_tiny_group_gets_no_extra_weight(label):
    values = np.arange(200.0)
    group = np.where(values > 197, label, 0)
    np.testing.assert_allclose(learn(values, group).to_scores(values), learn(values).to_scores(values))


def test_nobodys_extreme_is_kept_however_often_they_were_seen():
    values, person = np.r_[np.random.default_rng(2).normal(size=200), [77.7] * 30], np.r_[np.arange(200), [200] * 30]
    scale = learn(values, person=person)
    assert not np.isclose(scale.values[:, None], [77.7, values.min()]).any()
    assert (scale.floor, scale.ceiling) == (None, None)


def test_forecasts_respect_a_floor_a_ceiling_and_positivity():
    rng, far = np.random.default_rng(3), np.array([-50.0, 50])
    assert learn(rng.normal(25, 5, 500).clip(18, 30)).to_values(far).tolist() == [18, 30]
    assert learn(rng.lognormal(size=500)).to_values(far)[0] == 0


def test_an_outcome_that_one_person_sets_apart_is_refused():
    with pytest.raises(UnsupportedDataError, match="too few people"):
        learn(np.r_[np.zeros(50), 1])
