"""The personalised input-output hidden Markov model: step 2 of Severson and colleagues (2021)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
import polars as pl
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.bands import BANDS, bands
from nigra.models.base import Model
from nigra.models.frames import Bools, Floats, Frame, as_kind, columns_of, kind_of, like
from nigra.models.hmm import bootstrap, forecasting, training
from nigra.models.hmm.anchoring import anchor_effect, progression_axes
from nigra.models.hmm.checks import check_count, check_features, require_a_measure, varying
from nigra.models.hmm.contrastive import ContrastiveLVM
from nigra.models.hmm.doses import Doses
from nigra.models.hmm.em import Shape
from nigra.models.hmm.estimates import Estimates, summary_table
from nigra.models.hmm.evidence import Evidence, Readout, least_values
from nigra.models.hmm.matching import match
from nigra.models.hmm.outlook import Outlook, look_ahead
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader, dose_columns, dose_values, subset
from nigra.models.hmm.scoring import States, score_states
from nigra.models.hmm.selection import CrossValidation
from nigra.models.hmm.sequences import to_steps
from nigra.models.hmm.simulation import draw_doses, draw_paths
from nigra.models.panel import KEYS, Panel

COARSE = 0.25  # the share of visits that share a step, above which the step is called too long


class ProgressiveHMM(Model):
    """Disease states that can be skipped but never left backward, seen through the effect of medication.

    In state k at dose d, person i's features are `N(mean_k + r_i + (v_k + m_i) d, Sigma_k)`. `v_k` is the state's
    drug effect, `m_i` the person's, and `r_i` a personal offset. The dose never changes the transitions.

    Args:
        features: The measures. Any cell may be missing.
        dose: The dose's column, or None. Null means treated at an unknown dose, no lower than `<dose>_known`.
        num_states: How many states, or several counts for 5-fold cross-validation to choose from.
        step_years: The length of one step of the chain.
        contrast: A contrastive model to fit first. The states then emit its target latents; controls only inform it.
        covariance: "full" or "diagonal".
        personal_drug_effects: Whether people have an `m_i`.
        personal_offsets: Whether people have an `r_i`. By default they do with a contrast, and not without.
        anchored: With a contrast, let only the states explain movement along the axis of progression.
        num_starts: How many random starts compete with the states grown by splitting. With none, every seed agrees.
        max_iterations: When the final fit gives up.
        seed: For the random starts, the folds and the bootstrap.
    """

    features_: list[str]  # those that are used
    contrast_: ContrastiveLVM | None
    axes_: Floats | None  # of the emitted vector, in the contrast's target space
    readout_: Readout
    doses_: Doses
    num_states_: int
    cross_validation_: CrossValidation | None
    parameters_: Parameters
    estimates_: list[Estimates]
    trace_: list[float]  # the objective at each iteration of the final fit
    metrics_: dict[str, float]

    def __init__(
        self,
        features: Sequence[str],
        dose: str | None = "ledd",
        num_states: int | Sequence[int] = 8,
        step_years: float = 0.25,
        contrast: ContrastiveLVM | None = None,
        covariance: Literal["full", "diagonal"] = "full",
        personal_drug_effects: bool = True,
        personal_offsets: bool | None = None,
        anchored: bool = True,
        num_starts: int = 0,
        max_iterations: int = 1000,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.dose = dose
        self.num_states = num_states
        self.step_years = step_years
        self.contrast = contrast
        self.covariance = covariance
        self.personal_drug_effects = personal_drug_effects
        self.personal_offsets = personal_offsets
        self.anchored = anchored
        self.num_starts = num_starts
        self.max_iterations = max_iterations
        self.seed = seed

    def fit(self, visits: Frame) -> Self:
        """Search for the best states, and find the intervals that `summary` shows."""
        candidates = self._check_settings()
        self.__dict__.pop("converged_", None)  # a refit that fails must not leave half of each model
        panel = self._learn_measures(visits)
        training.require_enough(panel, candidates[-1], self.step_years)
        self.doses_ = Doses.learn(dose_values(panel, self.dose)[0], self.dose)
        treated = self.doses_.any_treated
        offsets = bool(self.contrast) if self.personal_offsets is None else self.personal_offsets
        dose_powers = np.array([1] * (treated and self.personal_drug_effects) + [0] * offsets, dtype=np.int64)
        shape, self.axes_ = Shape(diagonal=self.covariance == "diagonal"), None
        with threadpool_limits(1):
            data = self._reader.read(panel).data
            if self.contrast and self.anchored:
                self.axes_ = progression_axes(data)
                self.readout_ = self.readout_.turned(self.axes_)
                data = replace(data, evidence=data.evidence.turned(self.axes_))
                shape = replace(shape, anchor=anchor_effect(data))
            trained = training.train(
                data, candidates, dose_powers, shape, self.num_starts, self.max_iterations, self.seed
            )
        fit, unit = trained.fit, self.doses_.unit if treated else None
        self.estimates_ = bootstrap.estimates(fit, trained.refits, trained.share, self.readout_, unit, self.features_)
        self.num_states_, self.cross_validation_ = fit.parameters.num_states, trained.cross_validation
        self.parameters_, self.trace_, self.frame_kind_ = fit.parameters, fit.trace, kind_of(visits)

        fault = training.fault(fit, None if self.contrast_ else self.features_)
        self.convergence_ = f"The HMM {fault or f'converged with {self.num_states_} states in use'}."
        self.converged_, self.metrics_ = fault is None, training.diagnostics(fit, data)
        if (shared := self.metrics_["shared_step_share"]) > COARSE:
            self.convergence_ += f" {shared:.0%} of visits share a step with the one before, which blurs the states;"
            self.convergence_ += " lower step_years."
        if self.contrast_:
            self.convergence_ += f" {self.contrast_.convergence_}"
            self.converged_ &= self.contrast_.converged_
            self.metrics_ |= {f"contrast_{name}": value for name, value in self.contrast_.metrics().items()}
        return self

    def predict(self, visits: Frame, hindsight: bool = False) -> Frame:
        """`state`, from 1, and `state_1_probability` and so on, as of each visit.

        With `hindsight` they rest on all the person's visits, and `state` follows the most probable whole path.
        """
        states = self._states(visits, hindsight)
        return states.scores({"state": states.state + 1} | self._probability_columns(states.probabilities))

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """For each row of `at` and each `outcome`, the `median`, `lower` and `upper` of a new observation.

        Each rests on the person's visits up to that time. The dose is that in `at`, or else the last visit's.
        `quantiles` adds a column for each further level, such as `quantile_0.9`.
        """
        self.require_fitted()
        answer = partial(forecasting.measure_quantiles, self.parameters_, self.readout_)
        return self._by_outcome(visits, at, bands(quantiles), answer)

    def forecast_states(self, visits: Frame, at: Frame) -> Frame:
        """`predict`'s columns for each row of `at`, from the person's visits up to that time."""
        self.require_fitted()
        values, notes = self._ahead(visits, at, lambda outlook: outlook.probabilities, self.num_states_)
        state = pl.when(pl.col("reason").is_null()).then(pl.Series(values.argmax(axis=1) + 1))
        scores = notes.with_columns(state=state).hstack(pl.DataFrame(self._probability_columns(values)))
        return like(_notes_last(scores), at, same_rows=True)

    def drug_response(self, visits: Frame) -> Frame:
        """The change in each `outcome` per unit of dose for each person, as of their last visit."""
        self.require_fitted()
        if 1 not in self.parameters_.dose_powers:
            raise InputError("The model has no personal drug effects; read the states' drug_effect in summary().")
        panel = Panel.of(visits)
        at = like(panel.table[panel.starts[1:] - 1], visits)
        quantiles = partial(forecasting.response_quantiles, self.parameters_, self.readout_)
        return self._by_outcome(
            visits, at, BANDS, lambda levels, outlook: quantiles(levels, outlook) / self.doses_.unit
        )

    def time_to_terminal(self, visits: Frame) -> Frame:
        """`years_to_terminal` (the median, with `_lower` and `_upper`) as of each visit; 0 means already there."""
        states = self._states(visits, hindsight=False)
        steps = partial(forecasting.steps_to_terminal, self.parameters_.transition, states.probabilities)
        names = [f"years_to_terminal{suffix}" for suffix in ("", "_lower", "_upper")]
        return states.scores({name: steps(q) * self.step_years for name, q in zip(names, BANDS.values(), strict=True)})

    def match_states(self, other: Self, visits: Frame) -> Frame:
        """Pair this model's states with `other`'s, so that as many of `visits` as possible agree in hindsight.

        Gives each `state` its `visits`, its `other_state` (null if none is left) and the `share` that agree.
        """
        ours, theirs = (model._states(visits, hindsight=True).numbers for model in (self, other))
        return like(match(ours, theirs, self.num_states_), visits)

    def summary(self) -> Frame:
        """The `initial` and one-step `transition` probabilities, and in the features' units each state's undosed
        `mean`, `sd` and `drug_effect` per unit of dose, and the SDs of the personal effects.
        """
        self.require_fitted()
        return as_kind(summary_table(self.estimates_, bootstrap.METHOD), self.frame_kind_)

    def metrics(self) -> dict[str, float]:
        self.require_fitted()
        return {"converged": float(self.converged_)} | self.metrics_

    def simulate(
        self, participants: int = 200, years: Sequence[float] = tuple(range(8)), seed: int | None = None
    ) -> Frame:
        """Patients who are each seen at `years`, with their `true_state`."""
        self.require_fitted()
        check_count("participants", participants, 1)
        times = np.sort(np.asarray(years, dtype=float).ravel())
        if not len(times) or not np.isfinite(times).all():
            raise InputError("years must list the times of one or more visits.")
        rng = np.random.default_rng(self.seed if seed is None else seed)
        doses, steps = (
            draw_doses(self.doses_, participants, len(times), rng),
            to_steps(times - times[0], self.step_years),
        )
        states, x = draw_paths(self.parameters_, steps, doses / self.doses_.unit, rng)
        values = self.readout_.draw(x.reshape(states.size, -1), rng)
        columns = {"participant_id": np.arange(participants).repeat(len(times)), "years": np.tile(times, participants)}
        columns |= {self.dose: doses.ravel()} if self.dose else {}
        columns |= dict(zip(self.features_, values.T, strict=True)) | {"true_state": states.ravel() + 1}
        return as_kind(pl.DataFrame(columns), self.frame_kind_)

    def _check_settings(self) -> list[int]:
        """Returns the numbers of states to try, in rising order."""
        check_features(self.features, dose_columns(self.dose))
        candidates = np.unique(self.num_states).tolist()
        for count in candidates or [None]:
            check_count("num_states", count, 1)
        for name, least in (("num_starts", 0), ("max_iterations", 1), ("seed", 0)):
            check_count(name, getattr(self, name), least)
        if not 0 < self.step_years < np.inf:
            raise InputError("step_years must be a positive number of years.")
        if self.covariance not in ("full", "diagonal"):
            raise InputError("covariance must be 'full' or 'diagonal'.")
        if self.contrast and set(self.contrast.features) != set(self.features):
            raise InputError("The contrast has other features than the HMM; give both the same list.")
        return list(candidates)

    def _learn_measures(self, visits: Frame) -> Panel:
        """Learn how the features relate to x, and return the patients' visits that measure any."""
        doses, group = dose_columns(self.dose), [self.contrast.group] if self.contrast and self.contrast.group else []
        panel = Panel.of(visits, [*self.features, *group, *doses[:1]], doses[1:])
        self.contrast_, self.features_ = None, list(self.features)
        if self.contrast:
            self.contrast_ = contrast = clone(self.contrast).fit(visits)
            self.features_, self.readout_ = contrast.features_, contrast.readout_
            panel = subset(panel, np.flatnonzero(~contrast.is_background(panel)))
        values = panel.matrix(self.features_)
        if not self.contrast:
            if not (varies := varying(values)).all():
                raise UnsupportedDataError(f"Feature {self.features_[varies.argmin()]!r} never varies; leave it out.")
            centre, scale, none = np.nanmean(values, axis=0), np.nanstd(values, axis=0), np.zeros(len(varies))
            self.readout_ = Readout(
                centre, np.diag(scale), np.empty((len(none), 0)), none, least_values(values), np.zeros((3, len(none)))
            )
        return subset(panel, np.flatnonzero(~np.isnan(values).all(axis=1)))

    def _evidence(self, values: Floats) -> tuple[Evidence, Bools]:
        if self.contrast_:
            evidence, unusual = self.contrast_.evidence(values)
            return evidence if self.axes_ is None else evidence.turned(self.axes_), unusual
        standardised = (values - self.readout_.centre) / np.diag(self.readout_.loadings)
        return Evidence.of_cells(standardised), np.zeros(len(values), dtype=bool)

    @property
    def _reader(self) -> Reader:
        return Reader(self.features_, self.dose, self.step_years, self.doses_, self._evidence)

    def _panel(self, visits: Frame) -> Panel:
        doses = dose_columns(self.dose)
        panel = Panel.of(visits, doses[:1], [*doses[1:], *self.features_])
        require_a_measure(visits, self.features_)
        return panel

    def _states(self, visits: Frame, hindsight: bool) -> States:
        self.require_fitted()
        return score_states(self.parameters_, self._reader, self._panel(visits), hindsight)

    def _ahead(
        self, visits: Frame, at: Frame, answer: Callable[[Outlook], Floats], width: int
    ) -> tuple[Floats, pl.DataFrame]:
        times = Panel.of(columns_of(at, KEYS, dose_columns(self.dose)), dose_columns(self.dose))
        return look_ahead(self.parameters_, self._reader, self._panel(visits), times, answer, width)

    def _by_outcome(
        self, visits: Frame, at: Frame, levels: dict[str, float], answer: Callable[[Floats, Outlook], Floats]
    ) -> Frame:
        at_levels = partial(answer, np.array(list(levels.values())))
        values, notes = self._ahead(visits, at, at_levels, len(self.features_) * len(levels))
        row, outcome = np.divmod(np.arange(len(notes) * len(self.features_)), len(self.features_))
        quantiles = dict(zip(levels, values.reshape(-1, len(levels)).T, strict=True))
        table = notes[row].hstack(pl.DataFrame({"outcome": pl.Series(self.features_)[outcome]} | quantiles))
        return like(_notes_last(table), visits)

    @staticmethod
    def _probability_columns(probabilities: Floats) -> dict[str, Floats]:
        return {f"state_{state}_probability": column for state, column in enumerate(probabilities.T, start=1)}


def _notes_last(table: pl.DataFrame) -> pl.DataFrame:
    notes = ["measures", "flags", "reason"]
    return table.select(pl.exclude(notes), *notes)
