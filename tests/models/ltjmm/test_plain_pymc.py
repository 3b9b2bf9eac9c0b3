import arviz
import numpy as np
import pymc as pm
import pytensor.tensor as pt


def plain_model(visits, outcomes):
    """Two outcomes with every person's effects sampled. The data are standardised, so the priors read as documented."""
    person, years, people = visits["participant_id"].to_numpy(), visits["years"].to_numpy(), visits.iloc[-1, 0] + 1
    dose, z = visits["dose"].to_numpy(), visits.groupby("participant_id")["age"].first().to_numpy()
    row, outcome = np.nonzero(visits[outcomes].notna())
    with pm.Model() as model:
        beta, tau = pm.Normal("beta", 0, 10, shape=(2, 2)), pm.Normal("tau", 0, 10, shape=2)
        gamma, sigma = pm.HalfNormal("gamma", 10, shape=2), pm.HalfCauchy("sigma", 2.5, shape=2)
        sd = pm.HalfCauchy("sd", 2.5, shape=3)
        # The LKJ(2) prior as it is defined: a density proportional to the determinant.
        r = pm.Uniform("correlation", -1, 1, shape=3)
        partial = r[2] * pt.sqrt((1 - r[0] ** 2) * (1 - r[1] ** 2))
        determinant = (1 - r[0] ** 2) * (1 - r[1] ** 2) * (1 - r[2] ** 2)
        pm.Potential("lkj", pt.log(determinant) + 0.5 * pt.log((1 - r[0] ** 2) * (1 - r[1] ** 2)))
        pm.Deterministic("correlations", pt.stack([r[0], r[1], r[0] * r[1] + partial]))
        white = pm.Normal("white", shape=(4, people))
        second = r[0] * white[0] + pt.sqrt(1 - r[0] ** 2) * white[1]
        third = r[1] * white[0] + pt.sqrt(1 - r[1] ** 2) * (r[2] * white[1] + pt.sqrt(1 - r[2] ** 2) * white[2])
        intercepts, slopes = pt.stack([white[0], -white[0]]) * sd[0], pt.stack([second * sd[1], third * sd[2]])
        shift = pm.Deterministic("shift", white[3] * pt.exp((tau[0] + tau[1] * z) / 2))
        mean = beta[outcome, 0] + beta[outcome, 1] * dose[row] + gamma[outcome] * (years[row] + shift[person[row]])
        mean += intercepts[outcome, person[row]] + slopes[outcome, person[row]] * years[row]
        pm.Normal("y", mean, sigma[outcome], observed=visits[outcomes].to_numpy()[row, outcome])
    return model


def test_posterior_matches_a_model_that_samples_every_effect(toy):
    outcomes, visits = ["motor", "sleep"], toy.draw(40, seed=3)
    ages = visits.groupby("participant_id")["age"].first()
    scaled = visits[[*outcomes, "dose"]]
    visits = visits.assign(
        age=(visits["age"] - ages.mean()) / ages.std(ddof=0),
        years=visits["years"] / np.sqrt(np.mean(visits["years"] ** 2)),
        **(scaled - scaled.mean()) / scaled.std(ddof=0),
    )
    model = toy.build(outcomes=outcomes, covariates=["dose"], variance_covariates=["age"], method="nuts", draws=2000)
    ours = model.fit(visits).posterior()["posterior"]
    options = {"chains": 2, "cores": 1, "target_accept": 0.95, "progressbar": False, "random_seed": 0}
    plain = pm.sample(2500, tune=500, model=plain_model(visits, outcomes), nuts_sampler="nutpie", **options)[
        "posterior"
    ]

    assert model.converged_
    for name in ("beta", "gamma", "sigma", "tau", "sd", "correlation"):
        pair = ours[name].to_numpy(), plain[name.replace("correlation", "correlations")].to_numpy()
        for statistic in ("mean", "sd"):
            first, second = (getattr(np, statistic.replace("sd", "std"))(draws, axis=(0, 1)) for draws in pair)
            error = np.hypot(*(arviz.mcse(draws, method=statistic) for draws in pair))
            assert (np.abs(first - second) < 4 * error).all(), (name, statistic)
            assert (error < 0.1 * pair[0].std(axis=(0, 1))).all()

    scores = model.predict(visits, hindsight=True).groupby("participant_id").first()
    mean, sd = plain["shift"].mean(["chain", "draw"]).to_numpy(), plain["shift"].std(["chain", "draw"]).to_numpy()
    assert np.abs((scores["time_shift"] - mean) / sd).max() < 0.3
    assert abs(np.mean((scores["time_shift_upper"] - scores["time_shift"]) / 1.96 / sd) - 1) < 0.1
