"""Time `nigra ingest` on a synthetic PPMI download, against pandas merely reading, melting and writing its files.

Usage: python benchmarks/ingest.py [PARTICIPANTS ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import BIN, measure

NIGRA = BIN / "nigra"
PANDAS = """
import sys, pathlib, pandas as pd
for number, path in enumerate(pathlib.Path(sys.argv[1]).rglob("*.csv")):
    table = pd.read_csv(path, dtype=str)
    keys = [name for name in ("PATNO", "EVENT_ID", "CLINICAL_EVENT", "INFODT") if name in table]
    table.melt(keys).to_parquet(pathlib.Path(sys.argv[2]) / f"{number}.parquet")
"""


print("participants,megabytes,nigra_seconds,nigra_gb,pandas_seconds,pandas_gb,ratio")
for size in sys.argv[1:] or ["4000", "40000"]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        measure(NIGRA, "synth", folder / "raw", "--participants", size, "--seed", "11")
        download = folder / "raw" / "ppmi"
        megabytes = sum(path.stat().st_size for path in download.rglob("*.csv")) / 1e6
        ours = measure(NIGRA, "ingest", download, "--workspace", folder / "workspace")
        theirs = measure(sys.executable, "-c", PANDAS, download, folder)
        print(size, round(megabytes), *(f"{figure:.2f}" for figure in (*ours, *theirs, ours[0] / theirs[0])), sep=",")
