"""NUTS on the marginal posterior, run on until it converges. Only fitting imports this module.

The PyMC model is one flat vector and one operation, in coordinates that the Laplace fit has made round. The
operation is already machine code, so PyTensor compiles nothing, whatever the data set.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from joblib import cpu_count  # type: ignore[import-untyped]
from nutpie.compiled_pyfunc import from_pyfunc
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from nigra.models.frames import Floats
from nigra.models.ltjmm.diagnostics import Diagnostics
from nigra.models.ltjmm.laplace import Normal
from nigra.models.ltjmm.posterior import Density, Posterior

TUNE = 200
TARGET_ACCEPT = (0.85, 0.95, 0.99)  # the next is tried after a divergence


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


def pymc_model(density: Density, size: int) -> Any:
    with pm.Model(model=None) as model:
        point = pm.Flat("point", shape=size)
        pm.Potential("posterior", LogDensity(density)(point)[0])
    return model


@dataclass
class Chain:
    """One chain, which can be continued from where it stopped."""

    density: Density
    position: Floats
    rng: np.random.Generator

    def advance(self, draws: int, target_accept: float) -> tuple[Floats, int, int]:
        """Tune, then return the new draws, their divergences, and all the gradients that it took."""
        size = len(self.position)
        model = from_pyfunc(
            size,
            lambda: self.density,
            lambda *_: lambda point: {"point": point},
            [np.dtype(float)],
            [(size,)],
            ["point"],
            make_initial_point_fn=lambda _: self.position,
        )
        seed = int(self.rng.integers(2**63))
        trace = nutpie.sample(
            model, draws=draws, tune=TUNE, chains=1, seed=seed, target_accept=target_accept, progress_bar=False
        )
        points = trace["posterior/point"].to_numpy()[0]
        self.position = points[-1].copy()
        steps = trace["sample_stats/n_steps"].sum() + trace["warmup_sample_stats/n_steps"].sum()
        return points, int(trace["sample_stats/diverging"].sum()), int(steps)


def _through_pymc(density: Density, size: int) -> Density:
    model = pymc_model(density, size)
    mode = Mode(linker="py", optimizer="fast_compile").including("canonicalize").excluding("py_only")
    function = model.compile_fn([model.logp(), model.dlogp()], mode=mode, point_fn=False, trust_input=True)
    return lambda point: tuple(function(point))


def sample(
    posterior: Posterior, normal: Normal, *, chains: int, draws: int, max_draws: int, rng: np.random.Generator
) -> tuple[Floats, Diagnostics]:
    """The (chains, draws, size) points of the posterior, and their diagnostics."""
    size, level, gradients = posterior.size, 0, 0
    runners = [
        Chain(_through_pymc(normal.whiten(posterior.density()), size), child.normal(size=size), child)
        for child in rng.spawn(chains)
    ]
    points, divergences, more = np.empty((chains, 0, size)), 0, draws
    with ThreadPoolExecutor(min(chains, cpu_count())) as pool:
        while True:
            jobs = [pool.submit(chain.advance, more, TARGET_ACCEPT[level]) for chain in runners]
            white, diverged, steps = zip(*(job.result() for job in jobs), strict=True)
            gradients += sum(steps)
            if sum(diverged) and level + 1 < len(TARGET_ACCEPT):
                # A step that diverges also biases the draws around it, so none made with it is kept.
                points, level, more = points[:, :0], level + 1, max(draws, points.shape[1] + more)
                continue
            points, divergences = np.hstack([points, normal.points(np.array(white))]), divergences + sum(diverged)
            series = np.moveaxis(posterior.parameters(points).flat(), -1, 0)
            diagnostics = Diagnostics(array_stats.ess(series), array_stats.rhat(series), divergences, gradients)
            more = min(max(draws, points.shape[1] // 2), max_draws - points.shape[1])
            if diagnostics.passed or divergences or more <= 0:
                return points, diagnostics
