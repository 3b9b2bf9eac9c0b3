"""Listing a folder tree whole. `rglob` passes over locked and linked folders in silence, which would lose data."""

from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from nigra.errors import UnavailableError

_HIDDEN = (".", "~$", "__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that a system or program keeps for itself."""
    return name.startswith(_HIDDEN)


def files_below(folder: Path) -> Iterator[Path]:
    """What is not a folder, outside hidden folders. Links are followed, but to no folder twice and never upwards."""
    seen = {root := folder.resolve(), *root.parents}
    for parent, subfolders, names in folder.walk(on_error=refuse_unreadable, follow_symlinks=True):
        visible = sorted(parent / name for name in subfolders if not is_hidden(name))
        subfolders.clear()
        for path in sorted(visible, key=Path.is_symlink):  # a folder goes by its own name before a link's
            if (real := path.resolve()) not in seen:
                seen.add(real)
                subfolders.append(path.name)
        yield from (parent / name for name in names)


def refuse_unreadable(error: OSError) -> NoReturn:
    raise UnavailableError(
        f"{error.filename} cannot be read ({error.strerror}); check its permissions, and any link or disk behind it."
    ) from None
