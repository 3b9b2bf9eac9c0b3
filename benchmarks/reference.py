"""Where the benchmarks find the folder of public data and reference workloads."""

import argparse
import os
from pathlib import Path


def parser_with_reference(description: str | None) -> argparse.ArgumentParser:
    parser, folder = argparse.ArgumentParser(description=description), os.environ.get("NIGRA_REFERENCE")
    parser.add_argument("--reference", type=Path, default=folder, required=not folder, help="or set NIGRA_REFERENCE")
    return parser
