"""The layout that every report shares: one HTML file with no outside assets."""

from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

import nigra
from nigra.etl.snapshot import Snapshot
from nigra.serving.report.parts import Chapter
from nigra.workspace import Workspace, replacing

TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)


def write_page(workspace: Workspace, name: str, title: str, chapters: list[Chapter]) -> Path:
    """Write `chapters` about the current snapshot as the workspace's reports/`name`.html."""
    page = TEMPLATES.get_template("page.html").render(
        title=title,
        chapters=chapters,
        snapshot=Snapshot.current(workspace),
        nigra=nigra.__version__,
        written=datetime.now(UTC),
    )
    path = workspace.folder("reports") / f"{name}.html"
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path
