"""The estimates of Chae and colleagues (2021), Tables 1 and 2, each with its relative standard error in percent."""

import numpy as np

from nigra.models.irt.dose_curve import PAPER_MODELS, DoseCurve
from nigra.models.irt.dose_fit import BASE_NAMES
from nigra.models.irt.estimates import Estimate
from nigra.models.irt.exams import SCALES
from nigra.models.irt.graded_response import GradedResponse
from nigra.models.irt.items import Item
from nigra.models.irt.population import USUAL_SDS, DoseModel

# Discrimination, first threshold and step.
ITEMS = {
    "updrs_18": ((1.14, 22.66), (-0.58, 37.09), (2.95, 19.52)),
    "updrs_19": ((1.19, 19.57), (-1.07, 23.95), (3.15, 16.44)),
    "updrs_20": ((1.43, 16.04), (-0.60, 32.89), (0.65, 12.76)),
    "updrs_21": ((1.13, 24.22), (-1.17, 20.22), (0.89, 22.27)),
    "updrs_22": ((1.26, 17.97), (-1.97, 13.94), (0.50, 13.95)),
    "updrs_23": ((1.70, 18.12), (-1.76, 13.30), (1.01, 13.45)),
    "updrs_24": ((2.06, 15.18), (-1.31, 12.50), (1.05, 11.70)),
    "updrs_25": ((1.94, 14.58), (-1.84, 10.78), (0.96, 10.39)),
    "updrs_26": ((2.27, 15.10), (-2.27, 15.10), (0.84, 9.66)),  # as printed, though the repeat may be a slip
    "updrs_27": ((2.19, 16.18), (0.32, 44.34), (1.64, 16.67)),
    "updrs_28": ((1.10, 20.35), (-1.19, 27.67), (2.16, 17.40)),
    "updrs_29": ((1.46, 21.96), (-1.42, 18.56), (3.17, 15.55)),
    "updrs_30": ((1.24, 25.40), (1.12, 23.80), (1.75, 22.19)),
    "updrs_31": ((2.21, 18.20), (-1.86, 13.89), (2.07, 12.26)),
}
DOSE = {
    "start": (438.4, 3.36),
    "ceiling": (2010.0, 14.49),
    "rate": (0.0038, 22.91),
    "sd[log_start]": (0.2569, 11.95),
    "sd[log_rate]": (0.5472, 13.75),
    "sd[noise]": (134.2, 8.07),  # printed as a variance, but only plausible as an SD
    "start[age]": (8.31, 17.96),
    "ceiling[age]": (-45.8, 26.32),  # the table drops the sign that the text and the scenarios have
    "start[nontremor]": (51.84, 27.27),
    "log_rate[nontremor-tremor]": (0.40, 23.14),
}
AGE_MEAN, AGE_SD = 61.07, 9.27
AGES = (AGE_MEAN - USUAL_SDS * AGE_SD, AGE_MEAN + USUAL_SDS * AGE_SD)
FOLLOW_UP_MONTHS = 120.0  # as far as the paper forecasts
CONVERGENCE = "These are the published estimates; nothing was fitted."


def graded_response(names: tuple[str, ...]) -> GradedResponse:
    model = GradedResponse(list(names), "equal_steps")
    model.items_, model.estimates_ = [], []
    for name in names:
        (slope, _), (threshold, _), (step, _) = ITEMS[name]
        ratings = np.arange(SCALES[name][1] + 1.0)
        model.items_.append(Item(name, slope, -slope * (threshold + step * ratings[:-1]), ratings))
        for kind, printed in zip(("discrimination", "threshold", "step"), ITEMS[name], strict=True):
            model.estimates_.append(_estimate(f"{kind}[{name}]", *printed))
    model.converged_, model.convergence_, model.frame_kind_, model.metrics_ = True, CONVERGENCE, "polars", {}
    return model


def dose_model() -> DoseModel:
    effects = list(PAPER_MODELS[3])
    relative = [DOSE[e.label][0] / (DOSE[e.target][0] if e.form == "linear" else 1) for e in effects]
    curve = DoseCurve(effects, np.array([DOSE[name][0] for name in BASE_NAMES] + relative))
    return DoseModel(curve, [_estimate(name, *printed) for name, printed in DOSE.items()], {}, FOLLOW_UP_MONTHS)


def _estimate(name: str, value: float, rse_percent: float) -> Estimate:
    return Estimate.wald(name, value, abs(value) * rse_percent / 100)
