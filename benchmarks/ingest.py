"""Time `nigra ingest` on a synthetic PPMI download, against pandas merely reading, melting and writing its files.

Usage: python benchmarks/ingest.py [PARTICIPANTS ...]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

NIGRA = Path(sys.executable).with_name("nigra")
PANDAS = """
import sys, pathlib, pandas as pd
for number, path in enumerate(pathlib.Path(sys.argv[1]).rglob("*.csv")):
    table = pd.read_csv(path, dtype=str)
    keys = [name for name in ("PATNO", "EVENT_ID", "CLINICAL_EVENT", "INFODT") if name in table]
    table.melt(keys).to_parquet(pathlib.Path(sys.argv[2]) / f"{number}.parquet")
"""


def measure(*command):
    """Seconds and peak GB of one process."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[:2]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024**2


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
