"""NUTS on the marginal posterior, run on until it converges. Only fitting imports this module.

The PyMC model is one flat vector and one operation, in coordinates that an approximation has made round. The
operation is already machine code, so PyTensor compiles nothing, whatever the data set.
"""

from threading import Lock
from typing import Any, NamedTuple

import arviz
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from nigra.models.frames import Floats
from nigra.models.jobs import run_jobs
from nigra.models.ltjmm.approximation import Approximation
from nigra.models.ltjmm.diagnostics import Diagnostics
from nigra.models.ltjmm.posterior import Density, Posterior

TUNE = 100  # before each leg, for the step size and a diagonal mass matrix
PILOT = 300  # draws a chain that refine the approximation
EASY_ESS = 0.5  # the share of a pilot's draws that must be effective for them to be kept
REFINING_POINTS = 2000
TARGET_ACCEPT = (0.85, 0.95, 0.99)  # the next is tried after a divergence
_BUILDING = Lock()  # PyTensor's configuration is global, and compiling changes it


class LogDensity(Op):  # type: ignore[misc]
    """A log density and its gradient as a PyTensor operation."""

    def __init__(self, density: Density) -> None:
        self.density = density

    def make_node(self, point: Any) -> Any:
        return Apply(self, [point], [pt.dscalar(), point.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        value, outputs[1][0] = self.density(inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [cotangents[0] * outputs[1]]


class Leg(NamedTuple):
    """A stretch of one chain."""

    points: Floats
    divergences: int
    gradients: int


def sample(
    posterior: Posterior, shape: Approximation, *, chains: int, draws: int, max_draws: int, rng: np.random.Generator
) -> tuple[Floats, Diagnostics]:
    """The (chains, draws, size) points of the posterior, and their diagnostics.

    The chains run in legs. Each goes on from where the last stopped, in coordinates refined by the draws so far.
    """
    positions, kept = shape.sample(chains, 1, rng)[:, 0], np.empty((chains, 0, posterior.size))
    level, gradients, length, pilot = 0, 0, PILOT, True
    while True:
        leg = posterior, shape, length, TARGET_ACCEPT[level]
        legs = run_jobs(_run, [(*leg, start, int(rng.integers(2**63))) for start in shape.white(positions)])
        points = np.hstack([kept, shape.points(np.array([leg.points for leg in legs]))])
        divergences = sum(leg.divergences for leg in legs)
        gradients += sum(leg.gradients for leg in legs)
        if pilot:
            length, pilot = min(draws, max_draws), False
            if length > PILOT and not divergences and arviz.ess(points).min() > EASY_ESS * chains * PILOT:
                kept, length = points, length - PILOT
        elif divergences and level + 1 < len(TARGET_ACCEPT):
            # A step that diverges also biases the draws around it, so none made with it is kept.
            kept, level, length = kept[:, :0], level + 1, points.shape[1]
        else:
            diagnostics = _diagnose(posterior.parameters(points).flat(), divergences, gradients)
            kept, room = points, max_draws - points.shape[1]
            if diagnostics.passed or divergences or not room:
                return points, diagnostics
            length = min(points.shape[1] // 2, room)
        positions, pooled = points[:, -1], points.reshape(-1, posterior.size)
        shape = shape.refined(pooled[:: 1 + len(pooled) // REFINING_POINTS], posterior.density())


def _nutpie_model(density: Density, start: Floats) -> Any:
    with pm.Model(model=None) as model:
        pm.Potential("posterior", LogDensity(density)(pm.Flat("point", shape=len(start)))[0])
    logp = model.logp(vars=model.potentials, sum=False)[0]  # the flat prior adds nothing
    outputs = [logp, pt.grad(logp, model.value_vars[0])]
    function = model.compile_fn(outputs, mode=Mode("py", "fast_compile"), point_fn=False, trust_input=True)
    return from_pyfunc(
        len(start),
        lambda: lambda point: tuple(function(point)),
        lambda *_: lambda point: {"point": point},
        [start.dtype],
        [start.shape],
        ["point"],
        make_initial_point_fn=lambda _: np.array(start),
    )


def _run(posterior: Posterior, shape: Approximation, draws: int, target_accept: float, start: Floats, seed: int) -> Leg:
    with _BUILDING:
        model = _nutpie_model(shape.whiten(posterior.density()), start)
    trace = nutpie.sample(
        model, draws=draws, tune=TUNE, chains=1, seed=seed, target_accept=target_accept, progress_bar=False
    )
    steps = trace["sample_stats/n_steps"].sum() + trace["warmup_sample_stats/n_steps"].sum()
    return Leg(trace["posterior/point"].to_numpy()[0], int(trace["sample_stats/diverging"].sum()), int(steps))


def _diagnose(draws: Floats, divergences: int, gradients: int) -> Diagnostics:
    return Diagnostics(arviz.ess(draws), arviz.rhat(draws), divergences, gradients)
