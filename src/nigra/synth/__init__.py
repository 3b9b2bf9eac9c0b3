"""Synthetic cohorts: raw files in the real layouts, and the truth that they hold.

`people`, `therapy`, `motor` and `nonmotor` tell the story, `study` and `clinic` observe it, `truth` scores it, and
the `*_files` modules lay it out. This package judges the harmoniser, so it shares no code with it.
"""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from nigra.errors import InputError
from nigra.synth.clinic import Clinic, draw_clinic
from nigra.synth.emr_files import write_emr
from nigra.synth.fhir_files import write_fhir
from nigra.synth.omop_files import write_omop
from nigra.synth.pdbp_files import as_exported, write_pdbp
from nigra.synth.ppmi_files import write_ppmi
from nigra.synth.redcap_files import write_redcap
from nigra.synth.study import Study, draw_study
from nigra.synth.truth import Truth, truth_of

__all__ = ["Truth", "simulate", "write"]

FEWEST = 10
IDS_PER_SEED = 1_000_000
PARTS = ("ppmi", "pdbp", "emr", "truth")
EMR_FORMS = {"omop": write_omop, "fhir": write_fhir, "redcap": write_redcap}
NOTICE = "SYNTHETIC.txt"
NOTICE_OPENING = "These data are synthetic. Nigra generated them, and they describe no real person."


def simulate(participants: int = 900, seed: int = 0) -> Truth:
    """The truth of a study of `participants` people and of a clinic a seventh of its size."""
    return truth_of(*_draw(participants, seed))


def write(folder: str | Path, participants: int = 900, seed: int = 0, *, emr_forms: bool = False) -> Truth:
    """Write that cohort to `folder`/ppmi, /pdbp, /emr and /truth, over an earlier one, and return its truth.

    With `emr_forms`, or over a cohort that had them, the same clinic is also in /omop, /fhir and /redcap.
    """
    folder = Path(folder)
    _refuse_others_files(folder)
    study, clinic = _draw(participants, seed)
    forms = EMR_FORMS if emr_forms or any((folder / name).exists() for name in EMR_FORMS) else {}
    for part in (*PARTS, *forms):
        (folder / part).mkdir(parents=True, exist_ok=True)
        notice = f"{NOTICE_OPENING}\nseed: {seed}\nparticipants: {participants}\n"
        (folder / part / NOTICE).write_bytes(notice.encode())
    write_ppmi(_stream(seed, "ppmi"), study, folder / "ppmi")
    write_emr(_stream(seed, "emr"), clinic, folder / "emr")
    for name, write_form in forms.items():
        write_form(_stream(seed, name), clinic, folder / name)
    truth = truth_of(study, clinic)
    truth.write(folder / "truth")
    other = draw_study(_stream(seed, "pdbp"), max(FEWEST, participants // 3), _first_id(seed))
    write_pdbp(other, folder / "pdbp")
    (folder / "truth" / "pdbp").mkdir(exist_ok=True)
    as_exported(truth_of(other, clinic)).write(folder / "truth" / "pdbp")
    return truth


def _stream(seed: int, purpose: str) -> Generator:
    """Each source and each writer has its own random numbers, so a change to one leaves the others as they were."""
    return np.random.default_rng([seed, *purpose.encode()])


def _first_id(seed: int) -> int:
    """Another seed's people must never be taken for these."""
    return 3000 + IDS_PER_SEED * seed


def _draw(participants: int, seed: int) -> tuple[Study, Clinic]:
    if participants < FEWEST:
        raise InputError(f"A synthetic cohort needs at least {FEWEST} participants: ask for more.")
    if not 0 <= seed < 2**32:
        raise InputError("The seed is negative or too large: give one from 0 to 4,294,967,295.")
    first_id = _first_id(seed)
    study = draw_study(_stream(seed, "study"), participants, first_id)
    return study, draw_clinic(_stream(seed, "clinic"), max(FEWEST, round(participants / 7)), first_id)


def _refuse_others_files(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    parts = [folder / part for part in (*PARTS, *EMR_FORMS) if (folder / part).exists()]
    if not parts or not all(_is_ours(part / NOTICE) for part in parts):
        raise InputError(f"{folder} holds files that are not a synthetic cohort: choose a new or empty folder.")


def _is_ours(notice: Path) -> bool:
    return notice.is_file() and notice.read_bytes().startswith(NOTICE_OPENING.encode())
