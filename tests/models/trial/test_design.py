"""The closed form, against the figures that the R package longpower pins in its tests."""

from math import ceil, inf, nan

import numpy as np
import polars as pl
import pytest

from nigra.errors import InputError
from nigra.models.trial import Design, plan_trial


def per_arm(design, slope, covariance, noise_variance):
    return design.per_arm(design.effect_size(slope, design.slope_variance(np.array(covariance), noise_variance)))


@pytest.mark.parametrize(("rho", "sizes"), [(0.2, [313, 625, 938]), (0.5, [196, 391, 586]), (0.8, [79, 157, 235])])
def test_diggles_table_on_page_29(rho, sizes):
    # diggle.linear.power(d=0.5, t=c(0,2,5), sigma2=variance, R=rho, alternative="one.sided", power=0.80)
    design = Design((0, 2, 5), slowing=0.5, dropout=0, alpha=0.1)
    ours = [per_arm(design, 1, [[rho * variance, 0], [0, 0]], (1 - rho) * variance) for variance in (100, 200, 300)]
    assert list(map(ceil, ours)) == sizes


def test_liu_and_liang_with_random_slopes():
    # lmmpower(beta=5, pct.change=0.3, t=seq(0,1.5,0.25), sig2.i=55, sig2.s=24, sig2.e=10, cov.s.i=..., power=0.8)
    shared = 0.8 * (55 * 24) ** 0.5
    assert per_arm(Design.regular(1.5, 3, dropout=0), 5, [[55, shared], [shared, 24]], 10) == pytest.approx(207.3101)


def test_sleepstudy_from_the_rows_to_the_size(reference):
    # lmmpower(lmer(Reaction ~ Days + (Days|Subject), sleepstudy), pct.change=0.3, t=0:9, power=0.8)
    study = pl.read_csv(reference / "data/public/sleepstudy.csv").rename({"Subject": "participant_id", "Days": "years"})
    design = Design(range(10), dropout=0)
    (row,) = plan_trial(study, "Reaction", design).table.to_dicts()
    assert design.per_arm(row["effect_size"]) == pytest.approx(68.470, abs=1e-3)
    assert row["per_arm"] == 69


@pytest.mark.parametrize("seed", range(5))
def test_dropout_is_the_information_of_each_pattern(seed):
    random = np.random.default_rng(seed)
    times, root, dropout = np.append(0, np.sort(random.uniform(0, 3, 5))), random.normal(size=(2, 2)), random.random()
    staying, information = np.append((1 - dropout) ** times, 0), np.zeros((2, 2))
    for seen in range(1, len(times) + 1):
        line = np.vander(times[:seen], 2, increasing=True)
        covariance = line @ root @ root.T @ line.T + 2 * np.eye(seen)
        information += (staying[seen - 1] - staying[seen]) * line.T @ np.linalg.solve(covariance, line)
    ours = Design(times, dropout=dropout).slope_variance(root @ root.T, 2)
    assert ours == pytest.approx(np.linalg.inv(information)[1, 1])


def test_a_regular_schedule_always_ends_with_the_trial():
    assert Design.regular(2, 3) == Design()
    assert Design.regular(1.25, 6).visits == (0, 0.5, 1, 1.25)
    assert Design.regular(0.5, 12).visits == (0, 0.5)


@pytest.mark.parametrize(
    "choice",
    [
        *({"visits": times} for times in ([], [0], [1, 2], [0, 1, 1], [0, 2, 1], [0, inf], [0, nan])),
        *({"slowing": value} for value in (0, -0.3, 30, nan)),
        *({"dropout": value} for value in (-0.1, 1, 10)),
        *({"power": value} for value in (0.2, 1, 80)),
        *({"alpha": value} for value in (0, 0.95, 5)),
    ],
    ids=str,
)
def test_a_design_that_cannot_be_meant_is_refused(choice):
    with pytest.raises(InputError, match=next(iter(choice))):
        Design(**choice)


@pytest.mark.parametrize("schedule", [(0, 3), (2, 0), (2, -3), (inf, 3), (nan, 3), (2, 1e-9)])
def test_a_schedule_that_cannot_be_meant_is_refused(schedule):
    with pytest.raises(InputError, match="between visits"):
        Design.regular(*schedule)
