"""The personalised input-output hidden Markov model: step 2 of Severson and colleagues (2021)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Literal, Self

import numpy as np
from sklearn.base import clone

from nigra.errors import InputError
from nigra.models import results, settings
from nigra.models.bands import BANDS, bands
from nigra.models.base import Model
from nigra.models.flags import Ranges, first_ranges
from nigra.models.frames import Floats, Frame, as_kind, kind_of, like
from nigra.models.hmm import bootstrap, forecasting, training
from nigra.models.hmm.anchoring import anchor_effect, progression_axes
from nigra.models.hmm.contrastive import ContrastiveLVM
from nigra.models.hmm.doses import Doses
from nigra.models.hmm.em import Shape
from nigra.models.hmm.estimates import Estimates, summary_table
from nigra.models.hmm.evidence import Readout
from nigra.models.hmm.matching import match
from nigra.models.hmm.outlook import by_outcome, look_ahead
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.reading import Reader, dose_values
from nigra.models.hmm.scoring import States, score_states, state_columns
from nigra.models.hmm.selection import CrossValidation
from nigra.models.hmm.simulation import simulate
from nigra.models.jobs import one_thread
from nigra.models.panel import Panel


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
    first_ranges_: Ranges = {}  # noqa: RUF012
    follow_up_: float = np.inf  # years from a first visit, beyond which a score is flagged
    num_states_: int
    cross_validation_: CrossValidation | None
    parameters_: Parameters
    estimates_: list[Estimates]
    trace_: list[float]  # the objective at each iteration of the final fit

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
        self._forget_fit()
        self.contrast_ = clone(self.contrast).fit(visits) if self.contrast else None
        panel, self.features_, self.readout_ = training.patients(visits, self.features, self.dose, self.contrast_)
        training.require_enough(panel, candidates[-1], self.step_years)
        self.first_ranges_, self.follow_up_ = first_ranges(panel, self.features_), training.follow_up(panel)
        self.doses_ = Doses.learn(dose_values(panel, self.dose)[0], self.dose)
        treated = self.doses_.any_treated
        offsets = bool(self.contrast) if self.personal_offsets is None else self.personal_offsets
        dose_powers = np.array([1] * (treated and self.personal_drug_effects) + [0] * offsets, dtype=np.int64)
        shape, self.axes_ = Shape(diagonal=self.covariance == "diagonal"), None
        with one_thread():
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

        self.metrics_, axes = training.diagnostics(fit, data), None if self.contrast_ else self.features_
        self.converged_, self.convergence_ = training.verdict(fit, axes, self.metrics_["shared_step_share"])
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
        return states.scores(state_columns(states.state, states.probabilities))

    def forecast(self, visits: Frame, at: Frame, quantiles: Sequence[float] = ()) -> Frame:
        """For each row of `at` and each `outcome`, the `median`, `lower` and `upper` of a new observation.

        Each rests on the person's visits up to that time. The dose is that in `at`, or else the last visit's.
        `quantiles` adds a column for each further level, such as `quantile_0.9`.
        """
        self.require_fitted()
        answer = partial(forecasting.measure_quantiles, self.parameters_, self.readout_)
        return by_outcome(self.parameters_, self._reader, visits, at, bands(quantiles), answer)

    def forecast_states(self, visits: Frame, at: Frame) -> Frame:
        """`predict`'s columns for each row of `at`, from the person's visits up to that time."""
        self.require_fitted()
        found = look_ahead(self.parameters_, self._reader, visits, at, attrgetter("probabilities"), (self.num_states_,))
        return results.scores(found.at, state_columns(found.values.argmax(axis=1), found.values), **found.notes)

    def drug_response(self, visits: Frame) -> Frame:
        """The change in each `outcome` per unit of dose for each person, as of their last visit."""
        self.require_fitted()
        if 1 not in self.parameters_.dose_powers:
            raise InputError("The model has no personal drug effects; read the states' drug_effect in summary().")
        panel = Panel.of(visits)
        at = like(panel.table[panel.starts[1:] - 1], visits)
        answer = partial(forecasting.response_quantiles, self.parameters_, self.readout_, self.doses_.unit)
        return by_outcome(self.parameters_, self._reader, visits, at, BANDS, answer)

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

    def simulate(
        self, participants: int = 200, years: Sequence[float] = tuple(range(8)), seed: int | None = None
    ) -> Frame:
        """Patients who are each seen at `years`, with their `true_state`."""
        self.require_fitted()
        settings.check(participants=participants, seed=(seed := self.seed if seed is None else seed))
        rng = np.random.default_rng(seed)
        return as_kind(simulate(self.parameters_, self._reader, participants, years, rng), self.frame_kind_)

    def _check_settings(self) -> list[int]:
        """Returns the numbers of states to try, in rising order."""
        counts = np.ravel(self.num_states).tolist()
        for count in counts or [None]:
            settings.check(**self.get_params(deep=False) | {"num_states": count})
        if self.contrast is not None:
            if not isinstance(self.contrast, ContrastiveLVM):
                raise InputError("contrast must be a ContrastiveLVM, or None.")
            settings.check(**self.contrast.get_params())
            if set(self.contrast.features) != set(self.features):
                raise InputError("The contrast has other features than the HMM; give both the same list.")
        return sorted(set(counts))

    @property
    def _reader(self) -> Reader:
        parts = self.doses_, self.readout_, self.contrast_, self.axes_, self.first_ranges_, self.follow_up_
        return Reader(self.features_, self.dose, self.step_years, *parts)

    def _states(self, visits: Frame, hindsight: bool) -> States:
        self.require_fitted()
        return score_states(self.parameters_, self._reader, self._reader.panel(visits), hindsight)
