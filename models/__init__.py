"""Statistics on frames and arrays. Nothing here knows a file layout, a database or MLflow."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nigra.models.forecaster.model import Forecaster
    from nigra.models.hmm.contrastive import ContrastiveLVM
    from nigra.models.hmm.model import ProgressiveHMM
    from nigra.models.irt.graded_response import GradedResponse
    from nigra.models.irt.model import IRTLED
    from nigra.models.ltjmm.model import LTJMM

__all__ = ["IRTLED", "LTJMM", "ContrastiveLVM", "Forecaster", "GradedResponse", "ProgressiveHMM"]

_MODULES = {
    "ContrastiveLVM": "hmm.contrastive",
    "Forecaster": "forecaster.model",
    "GradedResponse": "irt.graded_response",
    "IRTLED": "irt.model",
    "LTJMM": "ltjmm.model",
    "ProgressiveHMM": "hmm.model",
}


def __getattr__(name: str) -> type:
    """Import a model on first use, so that one family never pays for another."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    model: type = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return model
