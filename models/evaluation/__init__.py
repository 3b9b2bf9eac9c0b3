"""How well a model forecasts people whom it has never seen, beside two simple rules."""

from nigra.models.evaluation.backtest import backtest, cross_validate
from nigra.models.evaluation.summary import compare, summarise

__all__ = ["backtest", "compare", "cross_validate", "summarise"]
