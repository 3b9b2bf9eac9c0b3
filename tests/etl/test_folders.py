"""A folder is read whole, or refused."""

import errno
import os

import pytest

from nigra.errors import UnavailableError
from nigra.etl.inbox import Inbox
from nigra.etl.read.files import find_files


@pytest.fixture
def download(tmp_path):
    for name in ("download/motor/exams.csv", "download/people.csv", "elsewhere/drugs.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("id\n1\n")
    return tmp_path / "download"


def names(folder):
    return [file.name for file in find_files([folder])]


def lock(monkeypatch, call, locked):
    """Root may read anything, so a mode would not do."""
    allowed = getattr(os, call)

    def guarded(path, **options):
        if str(path) == str(locked):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return allowed(path, **options)

    monkeypatch.setattr(os, call, guarded)


def test_a_linked_folder_is_read_and_watched(download):
    (download / "medical").symlink_to(download.parent / "elsewhere")
    assert names(download) == ["medical/drugs.csv", "motor/exams.csv", "people.csv"]
    before = Inbox([str(download)]).digest()
    (download.parent / "elsewhere/drugs.csv").write_text("id\n1\n2\n")
    assert Inbox([str(download)]).digest() != before


@pytest.mark.parametrize(("link", "target"), [("latest", "motor"), ("motor/back", ".."), ("up", ".."), ("here", ".")])
def test_no_link_reads_a_folder_twice_or_leads_upwards(download, link, target):
    (download / link).symlink_to(target)
    assert names(download) == ["motor/exams.csv", "people.csv"]


def test_a_link_to_nothing_is_refused(download):
    (download / "medical").symlink_to(download.parent / "unmounted")
    with pytest.raises(UnavailableError, match="medical cannot be read"):
        names(download)


@pytest.mark.parametrize(("call", "locked"), [("scandir", "motor"), ("stat", "motor/exams.csv")])
def test_what_is_locked_is_refused_rather_than_left_out(download, monkeypatch, call, locked):
    lock(monkeypatch, call, download / locked)
    with pytest.raises(UnavailableError, match=rf"{locked} cannot be read \(Permission denied\)"):
        names(download)


@pytest.mark.parametrize("own", ["lost+found", "System Volume Information", ".Trashes"])
def test_a_disks_own_locked_folders_are_passed_over(download, monkeypatch, own):
    (download / own).mkdir()
    lock(monkeypatch, "scandir", download / own)
    assert names(download) == ["motor/exams.csv", "people.csv"]


@pytest.mark.parametrize("leftover", [".DS_Store", "~$visits.xlsx"])
def test_an_inbox_of_hidden_files_is_empty(tmp_path, leftover):
    (tmp_path / leftover).touch()
    assert Inbox([str(tmp_path)]).filled() == []
