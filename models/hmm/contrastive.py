"""The contrastive latent variable model: step 1 of Severson and colleagues (2021)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from scipy.special import chdtri

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import results, settings
from nigra.models.bands import Z_95
from nigra.models.base import Model
from nigra.models.frames import Bools, Floats, Frame, as_kind, kind_of, numbers, require_any
from nigra.models.hmm import sandwich
from nigra.models.hmm.estimates import Estimates, summary_table
from nigra.models.hmm.evidence import Evidence, Readout, least_values, varying
from nigra.models.hmm.factors import Factors, Latents, first_guess, fit_factors, project_new
from nigra.models.hmm.linalg import diagonals
from nigra.models.jobs import one_thread
from nigra.models.panel import KEYS, LARGEST, Panel

FEWEST_VISITS = 20
BLOCK_VISITS = 4000
ROUNDING = 1 / 12  # the variance of rounding to whole numbers
LEAST_NOISE = 1e-3  # as a share of a measure's variance
UNUSUAL_TAIL = 1e-9
UNUSUAL_VISIT = "a visit's measures are unlike the training data"


class ContrastiveLVM(Model):
    """Reduce many measures to the few directions in which patients vary and controls do not.

    A patient's visit is `mean + S z + W t + noise`, and a control's is `mean + S z + noise`, with standard normal z
    and t, and each group's own mean and noise. Weak columns of S and W are pruned. Any cell may be missing.

    Args:
        features: The measures. One that never varies among patients is left out, and `notes_` says so.
        group: The column that tells controls from patients, needed only to fit. None means there are no controls.
        background: That column's value for controls.
        num_shared: The most dimensions that z may have.
        num_target: The most dimensions that t may have.
        degrees_of_freedom: Of the Student t noise; None makes it normal.
        max_iterations: When to give up.
        seed: Unused by `fit`, which draws no random numbers; the default for `simulate`.
    """

    features_: list[str]  # those that are used
    scale_: Floats
    factors_: Factors
    readout_: Readout
    estimates_: list[Estimates]
    notes_: list[str]
    trace_: list[float]  # the bound at each iteration since the last pruning

    def __init__(
        self,
        features: Sequence[str],
        group: str | None = None,
        background: str | int | bool = "control",
        num_shared: int = 20,
        num_target: int = 20,
        degrees_of_freedom: float | None = 4.0,
        max_iterations: int = 1000,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.group = group
        self.background = background
        self.num_shared = num_shared
        self.num_target = num_target
        self.degrees_of_freedom = degrees_of_freedom
        self.max_iterations = max_iterations
        self.seed = seed

    def fit(self, visits: Frame) -> Self:
        """Learn both spaces from the visits of patients and controls."""
        settings.check(**self.get_params())
        panel = Panel.of(visits, [*self.features, *filter(None, [self.group])])
        panel.require_sound(self.features)
        values, control = panel.matrix(self.features), self.is_background(panel)
        used = varying(values[~control])
        values = values[:, used]
        measured = ~np.isnan(values).all(axis=1)
        rows = [measured & ~control, measured & control]
        if rows[0].sum() < FEWEST_VISITS or len(np.unique(panel.person[rows[0]])) < 2 or used.sum() < 2:
            raise UnsupportedDataError(
                f"The contrastive model needs {FEWEST_VISITS} visits of several patients, with two features that vary; "
                "add data."
            )
        self._forget_fit()
        self.features_ = [name for name, use in zip(self.features, used, strict=True) if use]
        self.notes_ = []
        if left_out := [name for name in self.features if name not in self.features_]:
            self.notes_.append(f"Left out for never varying among patients: {', '.join(left_out)}.")
        if rows[1].sum() < FEWEST_VISITS:
            count = f"only {rows[1].sum()} visits of" if rows[1].any() else "no"
            self.notes_.append(f"There are {count} controls, so there is no shared space and nothing is contrasted.")
            rows.pop()

        # Without this floor, an item that is nearly always 0 would seem to be measured without error.
        rounding = ROUNDING * ~(values % 1 > 0).any(axis=0)
        self.scale_ = np.sqrt(np.maximum(np.nanvar(values[rows[0]], axis=0), rounding))
        floor = np.maximum(rounding / self.scale_**2, LEAST_NOISE)
        data, freedom = [values[group] / self.scale_ for group in rows], self.degrees_of_freedom
        most = len(self.features_) // 2
        with one_thread():
            guess = first_guess(data, min(self.num_shared, most) * (len(data) - 1), min(self.num_target, most), floor)
            self.factors_, self.trace_, self.converged_ = fit_factors(data, guess, floor, freedom, self.max_iterations)
            people = [panel.person[group] for group in rows]
            self.estimates_, errors = sandwich.estimates(
                self.factors_, data, people, freedom, self.scale_, self.features_
            )
            latents = self._project(values[rows[0]])

        patients, shared = self.factors_.groups[0], self.factors_.num_shared
        loadings = self.factors_.loadings * self.scale_[:, None]
        variance = patients.noise * self.scale_**2 * latents.inflations.mean()
        centre = patients.mean * self.scale_
        self.readout_ = Readout(
            centre, loadings[:, shared:], loadings[:, :shared], variance, least_values(values), errors
        )
        self.metrics_ = {
            "shared_dimensions": float(shared),
            "target_dimensions": float(loadings.shape[1] - shared),
            "bound_per_visit": self.trace_[-1] / sum(map(len, data)),
            "unusual_visit_share": float(latents.unusual.mean()),
        }
        verdict = f"converged with {shared} shared and {loadings.shape[1] - shared} target dimensions"
        if not self.converged_:
            verdict = f"was still improving after {self.max_iterations} iterations; raise its max_iterations"
        self.convergence_ = " ".join([f"The contrastive model {verdict}.", *self.notes_])
        self.frame_kind_ = kind_of(visits)
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """`target_1`, `target_1_lower`, `target_1_upper` and so on, from each visit alone, with hindsight or not."""
        self.require_fitted()
        panel = Panel.of(visits, optional=self.features_)
        require_any(visits, self.features_)
        shared, size = self.factors_.num_shared, self.readout_.loadings.shape[1]
        means, margins = np.empty((2, size, len(panel)))
        observed, unusual = np.empty((len(self.features_), len(panel)), dtype=bool), np.empty(len(panel), dtype=bool)
        for start in range(0, len(panel), BLOCK_VISITS):
            rows = slice(start, start + BLOCK_VISITS)
            values = numbers(panel.table[rows], self.features_)
            latents = self._project(values)
            means[:, rows] = latents.means[:, shared:].T
            margins[:, rows] = Z_95 * np.sqrt(diagonals(latents.covariances))[latents.pattern, shared:].T
            is_far = np.linalg.norm(latents.means, axis=1) > np.sqrt(chdtri(latents.means.shape[1], UNUSUAL_TAIL))
            observed[:, rows], unusual[rows] = ~np.isnan(values.T), latents.unusual | is_far
        columns = {
            f"target_{axis + 1}{suffix}": means[axis] + side * margins[axis]
            for axis in range(size)
            for suffix, side in (("", 0), ("_lower", -1), ("_upper", 1))
        }
        measures = dict(zip(self.features_, observed, strict=True))
        return results.scores(panel, columns, measures=measures, reasons={}, flags={UNUSUAL_VISIT: unusual})

    def transform(self, visits: Frame) -> Frame:
        """The keys and the posterior means of t, which shrink toward 0 where a visit measures little."""
        scores = self.predict(visits)
        return scores[[*KEYS, *(f"target_{axis + 1}" for axis in range(self.readout_.loadings.shape[1]))]]

    def summary(self) -> Frame:
        """Each group's `mean` and `noise_sd`, and the `target_loading` and `shared_loading`, in the measures' units."""
        self.require_fitted()
        return as_kind(summary_table(self.estimates_, sandwich.METHOD), self.frame_kind_)

    def simulate(self, participants: int = 200, controls: int = 0, seed: int | None = None) -> Frame:
        """One visit each of `participants` patients and of `controls` controls, who have `true_control` set."""
        self.require_fitted()
        settings.check(participants=participants, controls=controls, seed=(seed := self.seed if seed is None else seed))
        if controls and len(self.factors_.groups) == 1:
            raise InputError("The model was fitted without controls, so it cannot draw any; ask for none.")
        rng, freedom = np.random.default_rng(seed), self.degrees_of_freedom
        control = np.arange(participants + controls) >= participants
        latents = rng.normal(size=(len(control), self.factors_.loadings.shape[1]))
        latents[control, self.factors_.num_shared :] = 0
        means, noises = np.stack([(group.mean, group.noise) for group in self.factors_.groups], axis=1)[:, control * 1]
        weights = rng.gamma(freedom / 2, 2 / freedom, (len(control), 1)) if freedom else 1.0
        values = self.scale_ * rng.normal(means + latents @ self.factors_.loadings.T, np.sqrt(noises / weights))
        keys = {"participant_id": np.arange(len(control)), "years": np.zeros(len(control))}
        table = pl.DataFrame(keys | dict(zip(self.features_, values.T, strict=True)) | {"true_control": control})
        return as_kind(table, self.frame_kind_)

    def evidence(self, values: Floats) -> tuple[Evidence, Bools]:
        """What each row of `features_` says about t, with no prior mixed in, and whether the row is unusual."""
        latents, target = self._project(values), slice(self.factors_.num_shared, None)
        covariances = latents.covariances[:, target, target]
        evidence = Evidence.of_posteriors(latents.means[:, target], latents.pattern, covariances)
        return evidence, latents.unusual

    def is_background(self, panel: Panel) -> Bools:
        """Which of the panel's rows belong to controls."""
        if self.group is None:
            return np.zeros(len(panel), dtype=bool)
        column = panel.table.select(self.group).fill_nan(None).to_series()
        if column.null_count():
            raise InputError(f"Column {self.group!r} is empty for some visits; fill it in or drop those rows.")
        labels, wanted = set(column.unique()), str(self.background).casefold()
        if self.background not in labels and any(
            str(label).strip().casefold() in (wanted, f"{wanted}s") for label in labels
        ):
            raise InputError(f"Column {self.group!r} spells {self.background!r} differently; set background to match.")
        return np.array([label == self.background for label in column], dtype=bool)

    def _project(self, values: Floats) -> Latents:
        scaled = values.clip(-LARGEST, LARGEST) / self.scale_
        return project_new(scaled, self.factors_.groups[0], self.factors_.loadings, self.degrees_of_freedom)
