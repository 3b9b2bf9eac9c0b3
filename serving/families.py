"""The names that models are trained and registered under."""

from typing import Literal, get_args

Family = Literal["ltjmm", "hmm", "irt-led", "forecaster"]
FAMILIES: tuple[Family, ...] = get_args(Family)
PUBLISHED = "irt-led-published"
TITLES = {"ltjmm": "LTJMM-H", "hmm": "Progressive HMM", "irt-led": "IRT-LED", "forecaster": "Forecaster"}
