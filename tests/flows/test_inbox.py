"""What a refresh takes from its inbox, and what it refuses."""

import shutil
import time

import pytest

from nigra import synth
from nigra.errors import InputError, UnavailableError
from nigra.etl import ingest
from nigra.etl.diff import changed_visits
from nigra.etl.snapshot import Snapshot
from nigra.serving.refreshing import Refresh


@pytest.fixture
def job(tmp_path, download, quick_workspace):
    job = Refresh(quick_workspace(tmp_path / "workspace"), [str(download(tmp_path / "inbox"))])
    job.ingest()
    job.finish(Snapshot.current(job.workspace))
    return job


def snapshots(job):
    return sorted(path.name for path in (job.workspace.root / "snapshots").iterdir())


def test_an_unchanged_or_emptied_inbox_is_not_read(job, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "find_files", pytest.fail)
    job.ingest()
    assert not job.is_due
    for path in (tmp_path / "inbox").iterdir():
        path.unlink()
    assert not job.is_due


def test_the_same_download_again_makes_no_snapshot(job, tmp_path, download):
    before = snapshots(job)
    download(tmp_path / "inbox")
    assert job.is_due
    job.ingest()
    assert snapshots(job) == before
    assert not job.is_due


def test_only_new_and_changed_visits_are_news(job, tmp_path, download, markers):
    earlier, path = Snapshot.current(job.workspace), download(tmp_path / "inbox", people=101) / "visits.csv"
    path.write_text(path.read_text().replace(f",1,{markers.value},", ",1,,"))
    job.ingest()
    news = changed_visits(job.earlier(), Snapshot.current(job.workspace))
    assert job.earlier() == earlier
    assert sorted(visit.split(":")[1][-3:] for visit in news) == ["001", "100", "100", "100", "100"]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.7])
def test_a_copy_that_died_between_two_rows_is_refused_though_the_cohort_grew(job, tmp_path, download, share):
    before, path = snapshots(job), download(tmp_path / "inbox", people=120, visits=6) / "visits.csv"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: int(share * len(lines))]))
    with pytest.raises(InputError, match=r"looks incomplete.*nigra ingest"):
        job.ingest()
    assert snapshots(job) == before
    accepted, _ = ingest.ingest(job.workspace, job.paths)
    job.ingest()
    assert Snapshot.current(job.workspace) == accepted


def test_a_few_withdrawals_are_taken(job, tmp_path, download):
    download(tmp_path / "inbox", people=97)
    job.ingest()
    assert Snapshot.current(job.workspace).query("SELECT count(*) FROM participants").item() == 97


@pytest.mark.parametrize("name", ["more.zip.part", "Unconfirmed 1.crdownload", "more.zip.download/Info.plist"])
def test_an_unfinished_download_holds_the_refresh_back(job, tmp_path, name):
    (path := tmp_path / "inbox" / name).parent.mkdir(exist_ok=True)
    path.write_text("half")
    with pytest.raises(UnavailableError, match="unfinished download"):
        job.ingest()


def test_a_copy_under_way_is_waited_for(tmp_path, download, quick_workspace, monkeypatch):
    path = download(tmp_path / "inbox") / "visits.csv"
    lines = path.read_text().splitlines(keepends=True)
    sizes = iter([200, 300, len(lines)])

    def copy_on(_):
        if size := next(sizes, None):
            path.write_text("".join(lines[:size]))

    path.write_text("".join(lines[:100]))
    monkeypatch.setattr(time, "sleep", copy_on)
    job = Refresh(quick_workspace(tmp_path / "workspace", "settle_seconds = 600"), [str(path.parent)])
    job.ingest()
    assert Snapshot.current(job.workspace).query("SELECT count(*) FROM participants").item() == 100


def test_files_that_change_while_they_are_read_publish_nothing(job, tmp_path, download, monkeypatch):
    before, harmonise = snapshots(job), ingest.harmonise
    download(tmp_path / "inbox", people=101)
    monkeypatch.setattr(ingest, "harmonise", lambda *given: download(tmp_path / "inbox", 102) and harmonise(*given))
    with pytest.raises(UnavailableError, match="changed while"):
        job.ingest()
    assert snapshots(job) == before


def test_half_a_download_is_not_filled_in_from_the_one_before(tmp_path, quick_workspace):
    synth.write(tmp_path / "made", 40, 0)
    inbox = tmp_path / "made/ppmi"
    job, files = Refresh(quick_workspace(tmp_path / "workspace"), [str(inbox)]), sorted(inbox.rglob("*.csv"))
    job.ingest()
    (inbox / "new").mkdir()

    def copy(paths):
        for path in paths:
            shutil.copy(path, inbox / "new" / f"{path.stem.rpartition('_')[0]}_01Dec2099.csv")

    copy(files[::2])
    with pytest.raises(InputError, match="no counterpart of the older"):
        job.ingest()
    copy(files[1::2])
    job.ingest()
    used = Snapshot.current(job.workspace).query("SELECT file FROM files WHERE rows_used > 0")["file"]
    assert used.str.contains("2099").all()


def test_the_inbox_may_be_a_setting_relative_to_the_workspace(tmp_path, download, quick_workspace):
    job = Refresh(quick_workspace(tmp_path / "workspace", 'settle_seconds = 0\ninbox = "../landing"'))
    with pytest.raises(UnavailableError, match="does not exist"):
        job.ingest()
    download(tmp_path / "landing")
    job.ingest()
    assert Snapshot.latest(job.workspace)
