"""The files under a path: a folder tree, a zip or one file."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from os import SEEK_END
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import IO

from nigra.errors import InputError
from nigra.etl.read.folders import files_below, is_hidden, refuse_unreadable

MAX_FILE_BYTES = 2 * 1024**3 - 1
MAX_ZIP_BYTES = 16 * 1024**3
MAX_EXPANSION = 1000
MAPPING_FILE = "mapping.toml"
SYNTHETIC_MARK = "SYNTHETIC.txt"

type _Opener = Callable[[Path | IO[bytes]], zipfile.ZipFile]


@dataclass(frozen=True)
class RawFile:
    """A file that has not been read yet. `name` is its path below what the user pointed at."""

    name: str
    size: int
    load: Callable[[], bytes]
    synthetic: bool = False

    @cached_property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    def content(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"{self.name} is over the limit of 2 GB a file; split it.")
        try:
            return self.load()
        except OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error:
            raise InputError(f"{self.name} is damaged, locked or encrypted; copy or download it again.") from None


def find_files(paths: Iterable[Path]) -> list[RawFile]:
    """Every file under `paths`, in name order, leaving out hidden ones."""
    paths = list(dict.fromkeys(paths))
    files: list[RawFile] = []
    namesakes, opener = Counter(path.name for path in paths), _zip_opener()
    for path in paths:
        if not path.exists() and "@" in str(path):  # a URL's password must not be repeated
            raise InputError("One of the paths does not exist; only nigra ingest reads a database's URL.")
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path.")
        # Names must tell files apart, and stay the same when a download is moved.
        own_name = PurePosixPath(path.as_posix() if namesakes[path.name] > 1 else path.resolve().name)
        prefix = own_name if len(paths) > 1 else PurePosixPath()
        found = list(_in_folder(path, prefix, opener) if path.is_dir() else _file(path, own_name, opener))
        if not found:
            raise InputError(f"{path} holds no files; point at the folder that the extracts are in.")
        files += found
    return sorted(files, key=lambda file: file.name)


def open_files(handles: Mapping[str, IO[bytes]]) -> list[RawFile]:
    """Like `find_files`, for open files by their names. They need not be anywhere on disk."""
    files: list[RawFile] = []
    synthetic, opener = SYNTHETIC_MARK in handles, _zip_opener()
    for name, handle in handles.items():
        if name.lower().endswith(".zip"):
            files += _in_zip(handle, PurePosixPath(name), synthetic, opener)
        else:
            files.append(RawFile(name, handle.seek(0, SEEK_END), partial(_read_whole, handle), synthetic))
    return sorted(files, key=lambda file: file.name)


def _read_whole(handle: IO[bytes]) -> bytes:
    handle.seek(0)
    return handle.read()


def source_files(files: Iterable[RawFile]) -> list[RawFile]:
    """`files` without those that only describe the others."""
    return [file for file in files if file.path.name not in (MAPPING_FILE, SYNTHETIC_MARK)]


def synthetic_mark(files: Iterable[RawFile]) -> bool:
    """Whether one source's `files` are synthetic. A mix is refused."""
    marks = {file.synthetic: file.name for file in files}
    if len(marks) > 1:
        raise InputError(f"{marks[True]} is synthetic and {marks[False]} is not; keep the two apart.")
    return True in marks


def check_expansion(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse a zip or workbook that claims to unpack past the limits."""
    packed = sum(member.compress_size for member in archive.infolist())
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > min(MAX_ZIP_BYTES, MAX_EXPANSION * packed + 1024**2):
        raise InputError(f"{name} unpacks to over 16 GB or {MAX_EXPANSION} times its size; unpack it yourself.")


def _zip_opener() -> _Opener:
    """Opening a zip reads its whole list of members, so the last one stays open."""
    return lru_cache(maxsize=1)(zipfile.ZipFile)


def _in_folder(folder: Path, prefix: PurePosixPath, opener: _Opener) -> Iterator[RawFile]:
    for path in files_below(folder):
        try:
            if not is_hidden(path.name) and S_ISREG(path.stat().st_mode):  # is_file would hide a fault
                yield from _file(path, prefix / path.relative_to(folder).as_posix(), opener)
        except OSError as error:
            refuse_unreadable(error)


def _file(path: Path, name: PurePosixPath, opener: _Opener) -> Iterator[RawFile]:
    # A source's files lie at most one folder below its mark.
    synthetic = any((folder / SYNTHETIC_MARK).is_file() for folder in path.resolve().parents[:2])
    if path.suffix.lower() == ".zip":
        yield from _in_zip(path, name, synthetic, opener)
    else:
        yield RawFile(str(name), path.stat().st_size, path.read_bytes, synthetic)


def _in_zip(path: Path | IO[bytes], name: PurePosixPath, synthetic: bool, opener: _Opener) -> Iterator[RawFile]:
    try:
        archive = opener(path)
    except zipfile.BadZipFile:
        raise InputError(f"{name} is not a whole zip file; copy or download it again.") from None
    check_expansion(archive, str(name))
    members = [member for member in archive.infolist() if not member.is_dir()]
    synthetic |= any(PurePosixPath(member.filename).name == SYNTHETIC_MARK for member in members)
    for member in members:
        if not any(map(is_hidden, PurePosixPath(member.filename).parts)):
            load = partial(_read_member, opener, path, member.filename)
            yield RawFile(f"{name}/{member.filename}", member.file_size, load, synthetic)


def _read_member(opener: _Opener, path: Path | IO[bytes], member: str) -> bytes:
    return opener(path).read(member)
