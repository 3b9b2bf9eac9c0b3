"""New patients drawn from a model."""

import numpy as np
import polars as pl

from nigra.models.frames import Floats
from nigra.models.irt.dose_curve import dose_at
from nigra.models.irt.graded_response import GradedResponse
from nigra.models.irt.history import START
from nigra.models.irt.population import DoseModel

LEAST_DOSE = 1.0  # the noise is normal, but a treated person's dose is positive


def simulate(
    dimensions: dict[str, GradedResponse],
    dose: DoseModel | None,
    ranges: dict[str, tuple[float, float]],
    participants: int,
    months: Floats,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """An untreated exam at year 0, when treatment starts, then a dose at each of `months`."""
    # Bell-shaped, with nearly the training SD, and never outside the training range.
    facts = {name: low + (high - low) * rng.beta(2.83, 2.83, participants) for name, (low, high) in ranges.items()}
    severities = {name: rng.normal(size=participants) for name in dimensions}
    people = {"participant_id": np.arange(participants), **facts}
    people |= {f"true_{name}": severity for name, severity in severities.items()}
    ratings = {
        item.name: item.draw(severities[name], rng) for name, model in dimensions.items() for item in model.items_
    }
    visits = pl.DataFrame(people | ratings).with_columns(years=0.0, ledd=0.0)
    if dose:
        start, ceiling, rate = dose.typical(facts, severities["tremor"], severities["nontremor"])
        start_sd, rate_sd, noise = dose.curve.parameters[3:6]
        start, rate = start * rng.lognormal(0, start_sd, participants), rate * rng.lognormal(0, rate_sd, participants)
        curves = dose_at(start[:, None], ceiling[:, None], rate[:, None], months)
        doses = pl.DataFrame(people)[np.arange(participants).repeat(len(months))].with_columns(
            years=np.tile(months / 12, participants), ledd=rng.normal(curves, noise).clip(LEAST_DOSE).ravel()
        )
        visits = pl.concat([visits, doses.fill_nan(None)], how="diagonal")
    age = (pl.col("age") if "age" in facts else pl.lit(None, pl.Float64)) + pl.col("years")
    visits = visits.with_columns(pl.lit(0.0).alias(START), age=age).sort("participant_id", "years", maintain_order=True)
    first = ["participant_id", "years", "age", "ledd", START]
    return visits.select(*first, pl.exclude(*first, "^true_.*$"), pl.col("^true_.*$"))
