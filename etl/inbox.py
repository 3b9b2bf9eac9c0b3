"""The places where new downloads land, which may be in the middle of a copy."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nigra.errors import UnavailableError
from nigra.etl.ingest import is_url
from nigra.etl.read.folders import files_below, is_hidden

log = logging.getLogger(__name__)

# What browsers and transfer programs call a file until it is whole.
_PARTIAL = (".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload", ".aria2")
_LONGEST_WAIT = 3600  # seconds

type Listing = list[tuple[Path, int, float, float]]  # each file, its size, and when it was modified and changed


@dataclass(frozen=True)
class Inbox:
    places: Sequence[str]  # folders, files and databases' URLs

    @property
    def has_database(self) -> bool:
        return any(map(is_url, self.places))

    def filled(self) -> list[str]:
        """The places that hold anything: a download may be taken away once it has been read."""
        files = [path for path, *_ in self._listing() if not is_hidden(path.name)]
        return [place for place in self.places if is_url(place) or any(path.is_relative_to(place) for path in files)]

    def digest(self) -> str:
        """Changes whenever any file does, without reading one."""
        return hashlib.sha256(repr(self._listing()).encode()).hexdigest()

    def wait_until_still(self, seconds: float) -> None:
        """Return once no file has changed for `seconds`, and none is named as unfinished."""
        listing, deadline = self._listing(), time.monotonic() + _LONGEST_WAIT
        while (age := time.time() - max((max(times) for _, _, *times in listing), default=0)) < seconds:
            log.info("The files have just changed; waiting in case they are still being copied.")
            time.sleep(seconds - max(age, 0))
            if listing == (listing := self._listing()):
                break
            if time.monotonic() > deadline:
                raise UnavailableError("The files have not stopped changing for an hour; refresh when they have.")
        for path, *_ in listing:
            if path.suffix.lower() in _PARTIAL or path.parent.suffix.lower() == ".download":
                raise UnavailableError(f"{path} is an unfinished download; finish it or remove it.")

    def _listing(self) -> Listing:
        listing = []
        for root in (Path(place) for place in self.places if not is_url(place)):
            if not root.exists():
                name = "One of the inbox's paths" if "@" in str(root) else root  # it may be a URL with a password
                raise UnavailableError(f"{name} does not exist; check the path, and that its disk is mounted.")
            for path in sorted(files_below(root)) if root.is_dir() else [root]:
                try:
                    facts = path.stat()
                except FileNotFoundError:  # a transfer's temporary file, since renamed
                    continue
                listing.append((path, facts.st_size, facts.st_mtime, facts.st_ctime))
        return listing
