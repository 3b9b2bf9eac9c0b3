"""Leaspy's side of a comparison. It runs in its own environment, and ends by printing CPU seconds and forecasts."""

import json
import sys
from time import process_time

import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import LogisticModel


def main() -> None:
    torch.set_num_threads(1)
    training, new, at = (pd.read_csv(path, dtype={"ID": str}) for path in sys.argv[1:])
    model, options = LogisticModel("peer", source_dimension=2), {"seed": 0, "progress_bar": False}
    began = process_time()
    model.fit(Data.from_dataframe(training), "mcmc_saem", n_iter=5000, **options)
    seconds = {"fit": process_time() - began}
    people = {}
    for method in ("scipy_minimize", "mode_posterior"):
        began = process_time()
        people[method] = model.personalize(Data.from_dataframe(new), method, **options)
        seconds[method] = process_time() - began
    times = {person: list(rows["TIME"]) for person, rows in at.groupby("ID")}
    curves = {person: iter(curve.tolist()) for person, curve in model.estimate(times, people["scipy_minimize"]).items()}
    print(json.dumps([seconds, [next(curves[person]) for person in at["ID"]]]))


if __name__ == "__main__":
    main()
