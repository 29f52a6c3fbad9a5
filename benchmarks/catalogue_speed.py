"""Time and memory to pixelise randoms: the table in docs/catalogues.md.

    python benchmarks/catalogue_speed.py

Each figure is that of a whole `darksignal correct` at Nside 256, start-up and checksums included.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.write.fits import write_fits
from darksignal_cli.io.write.rows import write_rows

CHUNK = 500_000
RUNS = [("fits", 5), ("fits", 20), ("h5", 20), ("parquet", 20), ("csv", 5), ("dat", 5)]


def write_points(path: Path, millions: int) -> None:
    """DESI's columns, in no order over a third of the sky."""
    rng = np.random.default_rng(millions)

    def chunk() -> dict:
        imaging = rng.normal(1, 0.03, CHUNK)
        position = {"RA": rng.uniform(0, 360, CHUNK), "DEC": np.degrees(np.arcsin(rng.uniform(1 / 3, 1, CHUNK)))}
        return position | {"WEIGHT": imaging * rng.uniform(0.8, 1.2, CHUNK), "WEIGHT_SYS": imaging}

    chunks = (chunk() for _ in range(millions * 1_000_000 // CHUNK))
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for number, columns in enumerate(chunks):
                for name, values in columns.items():
                    stored = file.require_dataset(name, millions * 10**6, float, compression=hdf5plugin.Blosc("zstd"))
                    stored[number * CHUNK : (number + 1) * CHUNK] = values
    elif path.suffix == ".dat":
        with path.open("w") as file:
            for number, columns in enumerate(chunks):
                np.savetxt(file, np.transpose([*columns.values()]), "%16.10f", header=" ".join(columns) * (number == 0))
    else:
        write_rows(path, chunks, {})


with tempfile.TemporaryDirectory() as name:
    folder, sky = Path(name), Sphere(256, np.arange(12 * 256**2), "C")
    write_fits(folder / "t.fits", sky, {"X": sky.positions[:, 0]}, {})
    write_points(folder / "g.fits", 1)
    print("| Randoms | Rows | CPU seconds | Peak memory |\n| --- | --- | --- | --- |")
    for suffix, millions in RUNS:
        write_points(randoms := folder / f"r.{suffix}", millions)
        words = f"correct g.fits --randoms {randoms.name} --templates t.fits --method linear --out w.fits".split()
        child = subprocess.Popen(
            [sys.executable, "-m", "darksignal_cli", *words], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, used = os.wait4(child.pid, 0)
        assert status == 0
        print(
            f"| {suffix} | {millions} million | {used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss / 1024:.0f} MB |"
        )
        randoms.unlink()
