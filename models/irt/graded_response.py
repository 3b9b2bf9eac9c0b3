"""Samejima's graded response model with one standard normal severity."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import results, settings
from nigra.models.base import Model
from nigra.models.frames import (
    Bools,
    Floats,
    Frame,
    as_kind,
    columns_of,
    kind_of,
    like,
    numbers,
    require_any,
)
from nigra.models.irt.calibration import Layout, calibrate
from nigra.models.irt.estimates import Estimate, summary_table
from nigra.models.irt.exams import SCALES
from nigra.models.irt.items import Item, Scale, categories, off_scale
from nigra.models.irt.severity import Severity
from nigra.models.jobs import one_thread
from nigra.models.panel import KEYS, Panel

type Thresholds = Literal["free", "equal_steps"]
FEWEST_PEOPLE = 20
MOST_CATEGORIES = 101
LEAST_REACH = 3
UNSEEN = "a rating that training never saw is scored as its neighbour"


class GradedResponse(Model):
    """Ordered ratings that all reflect one severity S, which is N(0, 1) among the people of the fit.

    `P(rating_j >= n) = logistic(discrimination_j * (S - threshold_jn))`, fitted by marginal likelihood. Each row is
    one exam of one person, and any rating may be missing.

    Args:
        items: The columns, of whole numbers. One that never varies is left out.
        thresholds: "free", or "equal_steps" for a first threshold and one step per item.
        scales: The lowest and highest possible rating of any item. UPDRS items know theirs; others take the data's.
        tie_pair: With only two items, hold their discriminations near each other by a prior. Without it, one of the
            two often runs off to infinity and the severities look far surer than they are.
    """

    items_: list[Item]
    estimates_: list[Estimate]
    log_likelihood_: float

    def __init__(
        self,
        items: Sequence[str],
        thresholds: Thresholds = "free",
        scales: Mapping[str, Scale] | None = None,
        tie_pair: bool = True,
    ) -> None:
        self.items = items
        self.thresholds = thresholds
        self.scales = scales
        self.tie_pair = tie_pair

    def fit(self, visits: Frame) -> Self:
        """Estimate the items' parameters. Only the item columns are needed."""
        settings.check(**self.get_params())
        values = numbers(columns_of(visits, self.items), self.items)
        layouts = self._layouts(values)
        codes = np.column_stack([categories(values[:, column], layout.ratings) for column, layout in layouts.items()])
        with one_thread():
            peak, log_likelihood, blocks = calibrate(list(layouts.values()), codes, self.tie_pair)
        covariance, parts = peak.covariance(), list(zip(layouts.values(), blocks, strict=True))
        self.items_ = [layout.item(peak.point[block]) for layout, block in parts]
        self.estimates_ = [
            row for layout, block in parts for row in layout.estimates(peak.point[block], covariance[block, block])
        ]
        self.log_likelihood_, self.frame_kind_ = log_likelihood, kind_of(visits)
        people, size = int((codes >= 0).any(axis=1).sum()), len(peak.point)
        self.metrics_ = {
            "log_likelihood": self.log_likelihood_,
            "aic": 2 * size - 2 * self.log_likelihood_,
            "bic": float(np.log(people)) * size - 2 * self.log_likelihood_,
            "people": float(people),
            "iterations": float(peak.iterations),
            "parameters_at_limit": float(peak.held.sum()),
        }
        self.converged_ = peak.fault is None
        remedy = f"{peak.fault}; add people, or leave out items that share little with the rest"
        self.convergence_ = f"The item fit {remedy if peak.fault else 'converged'}."
        if held := [layout.name for layout, block in parts if peak.held[block].any()]:
            self.convergence_ += (
                f" The data put no bound on a parameter of {', '.join(held)}, so it is held at a limit."
            )
        if unused := [name for name in self.items if name not in self.names]:
            self.convergence_ += f" Left out for never varying: {', '.join(unused)}."
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """Each row's `severity` (the posterior mode), with `_lower`, `_upper`, `_percentile`, `_mean` and `_sd`.

        A row is scored from its own ratings alone, so `hindsight` changes nothing. Keys come back if they are given.
        """
        self.require_fitted()
        table = columns_of(visits, [], self.names)
        require_any(visits, self.names)
        values = numbers(table, self.names)
        rows = Panel.of(pl.DataFrame({"participant_id": np.arange(len(values)), "years": np.zeros(len(values))}))
        severity = Severity.of(self.items_, values)
        scores = results.scores(
            rows,
            severity.columns("severity"),
            measures=dict(zip(self.names, ~np.isnan(values.T), strict=True)),
            reasons={
                f"{name} is outside its scale": off_scale(column, scale)
                for (name, scale), column in zip(self.limits.items(), values.T, strict=True)
            },
            flags=severity.flags("severity") | {UNSEEN: self.unseen(values)},
        )
        keys = columns_of(visits, [key for key in KEYS if key in visits.columns])
        return like(pl.DataFrame([*keys, *scores.drop(KEYS)]), visits, same_rows=True)

    def summary(self) -> Frame:
        """Each item's `discrimination` and `threshold`s, and its `step` or its `intercept`s, with standard errors."""
        self.require_fitted()
        return as_kind(summary_table(self.estimates_), self.frame_kind_)

    def simulate(self, participants: int = 200, seed: int = 0) -> Frame:
        """One exam for each of some new people, with their `true_severity`."""
        self.require_fitted()
        settings.check(participants=participants, seed=seed)
        rng = np.random.default_rng(seed)
        severity = rng.normal(size=participants)
        columns = {"participant_id": np.arange(participants), "years": np.zeros(participants)}
        columns |= {item.name: item.draw(severity, rng) for item in self.items_}
        return as_kind(pl.DataFrame(columns | {"true_severity": severity}), self.frame_kind_)

    @property
    def names(self) -> list[str]:
        """The items that the fit uses."""
        return [item.name for item in self.items_]

    def unseen(self, values: Floats) -> Bools:
        """Which rows of (exams, `names`) ratings hold one with no category of its own."""
        unseen = np.zeros(len(values), dtype=bool)
        for item, column in zip(self.items_, values.T, strict=True):
            unseen |= ~np.isnan(column) & (item.ratings[categories(column, item.ratings)] != column)
        return unseen

    @property
    def limits(self) -> dict[str, Scale]:
        """The ratings that scoring accepts. With no known scale, far ones are codes such as 99 rather than ratings."""
        limits = {}
        for item in self.items_:
            lowest, highest = int(item.ratings[0]), int(item.ratings[-1])
            reach = max(highest - lowest, LEAST_REACH)
            limits[item.name] = self._scale(item.name) or (lowest - reach, highest + reach)
        return limits

    def _scale(self, name: str) -> Scale | None:
        return (self.scales or {}).get(name, SCALES.get(name))

    def _layouts(self, values: Floats) -> dict[int, Layout]:
        """The items that vary, by column."""
        layouts, equal_steps = {}, self.thresholds == "equal_steps"
        for column, name in enumerate(self.items):
            seen, scale = np.unique(values[:, column]), self._scale(name)
            seen = seen[~np.isnan(seen)]
            if off_scale(seen, scale).any():
                span = f" from {scale[0]} to {scale[1]}" if scale else ""
                raise InputError(
                    f"Item {name!r} must hold whole numbers{span}; correct the others or leave them missing."
                )
            if len(seen) > 1:
                lowest, highest = scale or seen[[0, -1]]
                if highest - lowest >= MOST_CATEGORIES:
                    raise InputError(f"Item {name!r} spans over {MOST_CATEGORIES} ratings; recode it to fewer.")
                layouts[column] = Layout(name, np.arange(lowest, highest + 1.0) if equal_steps else seen, equal_steps)
        if len(layouts) < 2 or (~np.isnan(values[:, list(layouts)])).any(axis=1).sum() < FEWEST_PEOPLE:
            raise UnsupportedDataError(
                f"A severity needs {FEWEST_PEOPLE} people and two items that vary; add people or items."
            )
        return layouts
