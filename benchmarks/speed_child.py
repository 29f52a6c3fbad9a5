"""Inside a timed process: python speed_child.py CODE OUT DATA [TEMPLATES]."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import darksignal_cli as ds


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
        ds.Method(method).correct(inputs.survey, 0)

    names = {"ds": ds, "load": load, "fit": fit, "out": out, "data": data, "templates": templates}
    ds.Runner()
    wall, cpu = time.perf_counter(), time.process_time()
    exec(code, names)
    Path(f"{out}.times").write_text(json.dumps({"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}))


if __name__ == "__main__":
    time_call(*sys.argv[1:])
