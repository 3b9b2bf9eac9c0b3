"""The layout that every report shares: one HTML file with no outside assets."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

import nigra
from nigra.etl.snapshot import Snapshot
from nigra.serving.report.parts import Chapter
from nigra.workspace import Workspace, replacing

_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)


def render_page(
    snapshot: Snapshot, title: str, chapters: list[Chapter], summary: Sequence[str] = (), back: str | None = None
) -> str:
    """A whole page, which opens with the sentences of `summary`. One that is served links `back` to its form."""
    return _TEMPLATES.get_template("page.html").render(
        title=title,
        chapters=chapters,
        summary=summary,
        back=back,
        snapshot=snapshot,
        nigra=nigra.__version__,
        written=datetime.now(UTC),
    )


def save_page(workspace: Workspace, name: str, page: str) -> Path:
    path = workspace.folder("reports") / f"{name}.html"
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def write_page(
    workspace: Workspace, name: str, title: str, chapters: list[Chapter], summary: Sequence[str] = ()
) -> Path:
    """Write `chapters` about the current snapshot as the workspace's reports/`name`.html."""
    return save_page(workspace, name, render_page(Snapshot.current(workspace), title, chapters, summary))
