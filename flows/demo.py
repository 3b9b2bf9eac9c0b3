"""The whole job on a synthetic cohort."""

from pathlib import Path

from prefect import flow

from nigra.flows import tasks
from nigra.serving.families import FAMILIES

NEW_PARTICIPANTS = 100


@flow(name="nigra-demo", persist_result=False)
def demo(root: Path, participants: int, seed: int) -> Path:
    """Synthesise, ingest, train, score people whom the workspace has never seen, and return the report's path."""
    tasks.ingest_extracts(root, tasks.synthesise(root / "extracts" / "cohort", participants, seed))
    for family in FAMILIES:
        tasks.train_model(root, family)
    newcomers = tasks.synthesise(root / "extracts" / "newcomers", NEW_PARTICIPANTS, seed + 1)
    tasks.score_extracts(root, newcomers, root / "scores" / "newcomers.csv")
    return tasks.write_report(root)
