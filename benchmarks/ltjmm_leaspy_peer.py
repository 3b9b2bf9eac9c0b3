"""Leaspy's side of `ltjmm_leaspy.py`. It runs in Leaspy's own environment, and ends by printing its CPU seconds."""

import json
import sys
from time import process_time

import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import LogisticModel


def main() -> None:
    torch.set_num_threads(1)
    training, new = (pd.read_csv(path, dtype={"ID": str}) for path in sys.argv[1:])
    model, options = LogisticModel("peer", source_dimension=2), {"seed": 0, "progress_bar": False}
    began = process_time()
    model.fit(Data.from_dataframe(training), "mcmc_saem", n_iter=5000, **options)
    seconds = {"fit": process_time() - began}
    for method in ("scipy_minimize", "mode_posterior"):
        began = process_time()
        model.personalize(Data.from_dataframe(new), method, **options)
        seconds[method] = process_time() - began
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
