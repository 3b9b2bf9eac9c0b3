"""The champions, followed in the background, so that no request waits for MLflow, a load or a compiler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import thread_time

import numpy as np
import polars as pl

from nigra.errors import NigraError
from nigra.serving.bundle import Bundle
from nigra.serving.registry import Registry, Version
from nigra.workspace import Workspace

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
_LONGEST_PAUSE = 10.0
_IDLE_RATIO = 50  # however large the registry grows, watching takes a fiftieth of a core


class WatchedRegistry(Registry):
    """A registry that answers from memory. A new champion takes over only once it has scored."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._source = Registry(workspace)
        self._ready: dict[Version, Bundle] = {}  # with the former champions, which a request may just have chosen
        self._serving: dict[str, Version] = {}
        for fault in self.refresh():
            raise fault

    def champions(self) -> dict[str, Version]:
        return dict(self._serving)

    def load(self, version: Version) -> Bundle:
        return self._ready[version] if version in self._ready else self._source.load(version)

    def versions(self) -> pl.DataFrame:
        """Every registered version. The champions are those that are being served."""
        serving = [str(version) for version in self._serving.values()]
        return self._listed.with_columns(champion=pl.format("{}/{}", "model", "version").is_in(serving))

    def refresh(self) -> list[Exception]:
        """Take up what has been promoted. A version that cannot be used leaves the one before it, and its error."""
        champions, faults = self._source.champions(), []
        self._listed = self._source.versions()
        for name, version in list(champions.items()):
            try:
                if version not in self._ready:
                    self._ready[version] = _warmed(self._source.load(version))
                    if self._serving:
                        log.info("Now serving %s.", version)
            except Exception as error:
                faults.append(error)
                del champions[name]
                champions |= {name: self._serving[name]} if name in self._serving else {}
        self._serving = champions
        return faults

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = Event()
        Thread(target=self._watch, args=[stopped], name="champions", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _watch(self, stopped: Event) -> None:
        pause, said = POLL_SECONDS, set[str]()
        while not stopped.wait(pause):
            began = thread_time()
            try:
                faults = self.refresh()
            except Exception as error:
                faults = [error]
            messages = {str(fault) if isinstance(fault, NigraError) else type(fault).__name__ for fault in faults}
            for message in messages - said:
                log.warning("The registry cannot be followed just now, so the same models still serve: %s", message)
            pause, said = float(np.clip(_IDLE_RATIO * (thread_time() - began), POLL_SECONDS, _LONGEST_PAUSE)), messages


def _warmed(bundle: Bundle) -> Bundle:
    """`bundle`, after it has scored and forecast made-up visits of every shape that needs code of its own."""
    scales, cuts = bundle.scales, bundle.card.typical.cuts if bundle.card.typical else {}
    usual = np.array([cuts[name][1] if name in cuts else 1.0 for name in scales.names])[:, None]
    usual = np.where(np.isnan(scales.step), usual, np.rint(usual / scales.step) * scales.step)
    measures = dict(zip(scales.names, usual.clip(scales.lowest, scales.highest).ravel().tolist(), strict=True))
    course = {"years": [0.0, 1, 2, 3], "ledd": [0.0, 300, None, 400], "ledd_known": [0.0, 300, 100, 400]}
    visits = pl.DataFrame(course).with_columns(
        **{name: measures[name] for name in bundle.card.selection.concepts if name not in course},
        participant_id=pl.lit("a"),
        baseline_age=60.0,
        female=1.0,
        age=60 + pl.col("years"),
        treatment_start_years=0.5,
    )
    two_people = pl.concat([visits, visits.with_columns(participant_id=pl.lit("b"))])
    for batch in (visits.head(1), two_people, two_people.drop(bundle.card.selection.concepts[1::2])):
        bundle.predict_and_count(batch, batch["years"].is_not_null())
        bundle.forecast(batch, batch.select("participant_id", pl.col("years") + 1))
    return bundle
