"""A suite on disk: a folder of labelled cubes, read a few at a time."""

import csv
import hashlib
import io
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from darksignal_cli import InputError
from darksignal_cli.plugin import Array, Index, InputFile, first_bytes, new_folder, record_file
from darksignal_tau.cosmology import PARAMETERS
from darksignal_tau.cubes import open_npy
from darksignal_tau.labels import read_columns, read_labels
from darksignal_tau.settings import MAX_CUBES, Checked, Cosmologies, Layout, Mode, Simulation

MANIFEST, LABELS = "suite.json", "labels.csv"
CHUNK_VALUES = 1 << 20


class Manifest(Checked):
    format: Literal[1, 2] = 2
    cubes: int = Field(ge=1, le=MAX_CUBES)
    modes: tuple[Mode, ...] = Field(min_length=1)
    layout: Layout
    simulation: Simulation | None = None
    seed: int | None = None


@dataclass(frozen=True, eq=False)
class Suite:
    """Holds no cubes, so that it is cheap to send to a worker."""

    folder: Path
    manifest: Manifest
    tau: Array
    box: Index
    """Cubes with the same number are not independent."""
    written: tuple[int, ...]
    """When each file of cubes last changed, so that no checkpoint outlives the cubes that it came from."""

    def cubes(self, mode: Mode) -> np.ndarray:
        """Mapped from disk, with axes (cube, redshift, y, x)."""
        if mode not in self.manifest.modes:
            raise InputError(f"{self.folder} holds {self.manifest.modes[0]} cubes, and no {mode} ones.")
        path, expected = self.folder / f"{mode}.npy", (self.manifest.cubes, *self.manifest.layout.shape)
        cubes = open_npy(path)
        if cubes.shape != expected or cubes.dtype not in (np.float16, np.float32):
            raise InputError(f"{path} holds {cubes.dtype} of shape {cubes.shape}, but {MANIFEST} describes {expected}.")
        return cubes

    def chunks(self, mode: Mode, rows: Index) -> Iterator[np.ndarray]:
        cubes = self.cubes(mode)
        step = max(CHUNK_VALUES // cubes[0].size, 1)
        for start in range(0, len(rows), step):
            chunk = cubes[rows[start : start + step]].astype(np.float32)
            if not np.isfinite(chunk).all():
                raise InputError(f"{self.folder / mode}.npy holds values that are not finite.")
            yield chunk

    def cosmology(self) -> Array:
        """The PARAMETERS of each cube's box. Only a suite simulated over a range of them has any columns."""
        if self.manifest.simulation and isinstance(self.manifest.simulation.cosmology, Cosmologies):
            return read_columns(self.folder / LABELS, PARAMETERS)
        return np.empty((self.manifest.cubes, 0))

    def fingerprints(self, mode: Mode, rows: Index) -> Index:
        return np.array([fingerprint(cube) for chunk in self.chunks(mode, rows) for cube in chunk])

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in (MANIFEST, LABELS, *(f"{mode}.npy" for mode in self.manifest.modes))]

    def record(self, role: str = "suite") -> tuple[InputFile, ...]:
        return tuple(record_file(path, role) for path in self.paths)


def fingerprint(cube: np.ndarray) -> int:
    """Recognises a cube again, though it be mirrored, turned, rolled or stored with more digits."""
    pixels = cube.reshape(len(cube), -1).astype("<f4")
    extremes = np.stack([pixels.min(axis=1), pixels.max(axis=1)])
    return int.from_bytes(hashlib.sha256(extremes.tobytes()).digest()[:7])


def open_suite(folder: Path) -> Suite:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a suite: it has no {MANIFEST}. Make one with `tau simulate` or `tau import`."
        )
    first_bytes(folder / MANIFEST)
    manifest = Manifest.checked((folder / MANIFEST).read_bytes(), str(folder / MANIFEST))
    labels = read_labels(folder / LABELS)
    if len(labels.tau) != manifest.cubes:
        raise InputError(f"{folder / LABELS} has {len(labels.tau):,} labels for {manifest.cubes:,} cubes.")
    suite = Suite(folder.absolute(), manifest, labels.tau, labels.box, ())
    for mode in manifest.modes:
        suite.cubes(mode)
    return replace(suite, written=tuple(path.stat().st_mtime_ns for path in suite.paths[2:]))


def write_suite(
    folder: Path,
    manifest: Manifest,
    dtype: DTypeLike,
    entries: Iterable[tuple[Mapping[Mode, Array], Mapping[str, Any]]],
) -> Suite:
    """`entries` yields each cube, in every mode, with its row of labels. The folder appears whole or not at all."""
    shape = (manifest.cubes, *manifest.layout.shape)
    with new_folder(folder) as partial:
        needed, free = len(manifest.modes) * np.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(partial).free
        if needed > free:
            raise InputError(f"{folder} needs {needed / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} GB free.")
        stores = {
            mode: np.lib.format.open_memmap(partial / f"{mode}.npy", "w+", dtype, shape) for mode in manifest.modes
        }
        rows = []
        for number, (cubes, labels) in enumerate(entries):
            for mode, store in stores.items():
                store[number] = cubes[mode]
            rows.append(labels)
        for store in stores.values():
            store.flush()
        (partial / LABELS).write_text(as_csv(rows), encoding="utf-8")
        (partial / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return open_suite(folder)


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
