"""One person's report: their history, their doses, and what each champion makes of them."""

import hashlib
import re
from pathlib import Path

from nigra.errors import UnsupportedDataError
from nigra.etl.snapshot import Snapshot
from nigra.serving.registry import Registry
from nigra.serving.report.layout import render_page, save_page
from nigra.serving.report.parts import Chapter
from nigra.serving.report.person import doses, forecasts, history, latent_time, severities, states
from nigra.serving.report.person.person import CAUTION, Person
from nigra.workspace import Workspace

_SECTIONS = {
    "History": history.section,
    "Medication": doses.section,
    "Latent time": latent_time.section,
    "State": states.section,
    "Severities": severities.section,
    "Forecasts": forecasts.section,
}


def write_person(workspace: Workspace, given_id: str) -> Path:
    """Write the report of the person with this id, or with this id in their source's files, and return its path."""
    person = Person.find(Registry(workspace), Snapshot.current(workspace), given_id)
    readable = "-".join(re.findall("[a-z0-9]+", person.id.lower()))[:40]
    digest = hashlib.sha256(person.id.encode()).hexdigest()[:10]  # ids that read alike still differ
    return save_page(workspace, f"person-{readable}-{digest}", person_page(person))


def person_page(person: Person, back: str | None = None) -> str:
    """The report as HTML. A section that cannot be filled says why."""
    chapters, summary = [], [history.introduction(person)]
    for title, fill in _SECTIONS.items() if person.visits.height else ():
        try:
            section = fill(person)
        except UnsupportedDataError as refusal:
            chapters.append(Chapter(title, str(refusal), [], []))
            continue
        chapters.append(Chapter(title, section.lead, section.notes, section.exhibits))
        if section.headline:
            is_doubtful = any(note.startswith(CAUTION) for note in section.notes)
            summary.append(section.headline + f" See the cautions in section {len(chapters)}." * is_doubtful)
    return render_page(person.snapshot, f"Person {person.id}", chapters, summary, back)
