"""The LTJMM-H with default settings on the paper's 17 outcomes, from a synthetic study as `nigra train` reads it."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from nigra import synth
from nigra.etl.ingest import ingest
from nigra.serving import training
from nigra.workspace import Workspace

PARTICIPANTS = 1180  # of whom about 900 are enrolled, of the model's groups and not held out


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as folder:
        synth.write(Path(folder), PARTICIPANTS)
        snapshot, _ = ingest(Workspace.create(Path(folder, "workspace")), [Path(folder, "ppmi")])
        began = process_time()
        model = training.fit(snapshot, "ltjmm", {"preset": "paper17"}).bundle.model
    print(f"{len(model.outcomes)} outcomes in {process_time() - began:.0f} CPU s, with the criteria: {model.metrics()}")
    print(model.convergence_)


if __name__ == "__main__":
    main()
