"""Wall time, CPU time and peak memory of every command, beside the regressis recipes.

    python benchmarks/speed.py DATA_FOLDER [CASE ...]

A CASE is `ratios` or `scaling`, the defaults, or a pattern such as 'controls/*/cli'. '*' takes two hours.
Each result replaces its forerunner in benchmarks/results/speed.json, and the tables in docs/speed.md are rewritten.
"""

import argparse
import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import psutil
from speed_cases import CASES, GROUPS, JOBS, PREREQUISITES, SYNTHETIC
from speed_table import RESULTS, write_tables

HERE = Path(__file__).absolute().parent
DARKSIGNAL = [sys.executable, "-m", "darksignal_cli"]
VERDICT_STATUSES = (0, 1, 3)
# These are over so soon that one timing is mostly noise, so the median is kept.
REPEATS = {"help": 9, "fit-whitened": 3}
# An installed copy has its bytecode, and OpenBLAS left alone picks the kernels for the processor.
UNSET = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "DARKSIGNAL_SCHEDULER")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET} | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # The transforms take their threads from --jobs, and would otherwise follow OMP_NUM_THREADS.
    "DUCC0_NUM_THREADS": str(os.cpu_count()),
    "PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parent)]),
}


def timed(command: list[str], folder: Path) -> dict[str, float]:
    """Memory is the peak of the proportional set size over every process, which counts a shared page once."""
    peak, ended = 0, threading.Event()

    def watch(process: psutil.Process) -> None:
        nonlocal peak
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))
                )

    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
        threading.Thread(target=watch, args=(psutil.Process(child.pid),), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        ended.set()
        if child.returncode not in (VERDICT_STATUSES if command[:3] == DARKSIGNAL else (0,)):
            log.seek(0)
            raise SystemExit(f"{shlex.join(command)} ended with status {child.returncode}:\n{log.read()[-2000:]}")
    return {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "bytes": max(peak, usage.ru_maxrss * 1024)}


class Maps:
    """One size's files, made when first needed and kept in `folder`."""

    def __init__(self, size: str, data_folder: Path, folder: Path) -> None:
        self.folder, source = folder, data_folder / size if size == "catwise" else folder / "maps"
        folder.mkdir(parents=True, exist_ok=True)
        self.files = [folder / "world.fits"] if size == "flat" else [source / "counts.fits", source / "templates.fits"]
        if size == "flat" and not self.files[0].exists():
            timed([*DARKSIGNAL, "simulate", "--out", "world.fits"], folder)
        if size in SYNTHETIC and not source.exists():
            timed([sys.executable, str(HERE / "speed_inputs.py"), str(source), *map(str, SYNTHETIC[size])], folder)
        settings = zip(("data", "templates"), self.files, strict=False)
        inputs = "".join(f"{key} = {json.dumps(str(path))}\n" for key, path in settings)
        (folder / "audit.toml").write_text(f"[inputs]\n{inputs}[mocks]\nmax = 2\n")

    def command(self, words: str, out: str = "") -> list[str]:
        data = shlex.quote(str(self.files[0]))
        templates = shlex.join(f"--templates={path}" for path in self.files[1:])
        filled = words.format(data=data, templates=templates, out=shlex.quote(out))
        return [*DARKSIGNAL, *shlex.split(filled)]

    def provide(self, name: str) -> None:
        if not (self.folder / name).exists():
            timed(self.command(PREREQUISITES[name]), self.folder)
            if name == "bin_weights.fits":
                self._join_bins(self.folder / name)
            for task in (self.folder / name).glob("tasks/*"):
                self._answer(task)

    def _join_bins(self, path: Path) -> None:
        """One column for each bin's weights, as `audit --bin-columns` takes them."""
        import fitsio

        tables = {file.name.split(".")[1]: fitsio.read(file) for file in self.folder.glob("bin.*.fits")}
        columns = {"PIXEL": tables["COUNTS"]["PIXEL"]} | {name: table["WEIGHT"] for name, table in tables.items()}
        fitsio.write(path, columns, header={"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": SYNTHETIC["rubin"][0]})

    def _answer(self, task: Path) -> None:
        """As a pipeline that corrects nothing would."""
        import fitsio

        pixels = fitsio.read(task / "target.fits", columns=["PIXEL"])["PIXEL"]
        fitsio.write(task / "result.fits", {"PIXEL": pixels, "PREDICTION": 0.0 * pixels})


def measure(case: str, maps: Maps) -> dict[str, float]:
    name, _, way = case.split("/")
    job = JOBS[name]
    for needed in job.needs:
        maps.provide(needed)
    with tempfile.TemporaryDirectory(dir=maps.folder) as scratch:
        out = f"{scratch}/out"
        ENVIRONMENT["DARKSIGNAL_CHECKPOINTS"] = scratch
        if way == "api":
            child = [sys.executable, str(HERE / "speed_child.py"), str(job.api), out, *map(str, maps.files)]
            return timed(child, maps.folder) | json.loads(Path(f"{out}.times").read_text())
        return timed(maps.command(str(job.cli), out), maps.folder)


def hardware() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    model = models[0].partition(": ")[2] if models else platform.machine()
    memory = psutil.virtual_memory().total / 1e9
    return f"{os.cpu_count()} cores of an {model}, {memory:.0f} GB, Linux, Python {platform.python_version()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="The folder that holds catwise/.")
    parser.add_argument("cases", nargs="*", default=list(GROUPS))
    parser.add_argument("--skip", action="append", default=[], metavar="PATTERN", help="Leave these cases out.")
    parser.add_argument("--work", type=Path, default=HERE.parent / "build/speed", help="For the synthetic maps.")
    options = parser.parse_args()
    patterns = [pattern for word in options.cases for pattern in GROUPS.get(word, [word])]
    for pattern in patterns:
        if not any(fnmatch(case, pattern) for case in CASES) and pattern in options.cases:
            parser.error(f"No case matches {pattern!r}. The jobs are: {', '.join(JOBS)}.")

    results: dict[str, Any] = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    stamp = {"run": datetime.now(UTC).isoformat(timespec="seconds"), "hardware": hardware()}
    # Untimed, so that no case pays for compiling bytecode.
    timed([*DARKSIGNAL, "controls", "--size=32", "--mocks=2", "--jobs=1"], HERE)
    for case in CASES:
        if any(fnmatch(case, each) for each in patterns) and not any(fnmatch(case, each) for each in options.skip):
            name, size, _ = case.split("/")
            maps = Maps(size, options.data.absolute(), options.work.absolute() / size)
            repeats = sorted((measure(case, maps) for _ in range(REPEATS.get(name, 1))), key=lambda each: each["cpu"])
            found = repeats[len(repeats) // 2]
            print(f"{case:36}{found['wall']:8.2f} s wall{found['cpu']:8.2f} s CPU{found['bytes'] / 1e9:7.2f} GB")
            results[case] = {key: round(value, 3) for key, value in found.items()} | stamp
            lines = (f"{json.dumps(key)}: {json.dumps(results[key])}" for key in CASES if key in results)
            RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    write_tables(results)


if __name__ == "__main__":
    main()
