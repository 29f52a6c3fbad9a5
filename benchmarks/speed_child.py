"""Inside a timed process: python speed_child.py CODE OUT DATA [TEMPLATES]. It also holds the slow corrector."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import darksignal_cli as ds
from darksignal_cli.geometry.base import Array

SLOW_TREES = 3


def slow(train: ds.Survey, target: ds.Footprint, *, seed: int) -> Array:
    """The forest recipe, cut down to about a second a fit. It logs the CPU time that it takes."""
    start = time.process_time()
    from darksignal_cli.methods.regressis import regressis_forest

    prediction = regressis_forest(train, target, seed=seed, trees=SLOW_TREES)
    with open("inside.log", "a") as log:
        print(time.process_time() - start, file=log)
    return prediction


def time_call(code: str, out: str, data: str, templates: str | None = None) -> None:
    """Time `code` alone: not Python's start, nor importing DarkSignal."""

    def load(**options: Any) -> ds.Inputs:
        return ds.load(data, templates, **options)

    def fit(method: str) -> None:
        nonlocal wall, cpu
        # A fit to other, tiny maps imports the method's libraries, and leaves nothing that the real fit can use.
        ds.correct(ds.FlatWorld(size=16), method)
        inputs = load()
        wall, cpu = time.perf_counter(), time.process_time()
        ds.correct(inputs, method)

    names = {"ds": ds, "load": load, "fit": fit, "out": out, "data": data, "templates": templates}
    names["mock_source"] = (None, templates) if templates else (data,)
    ds.Runner()
    wall, cpu = time.perf_counter(), time.process_time()
    exec(code, names)
    Path(f"{out}.times").write_text(json.dumps({"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}))


if __name__ == "__main__":
    time_call(*sys.argv[1:])
