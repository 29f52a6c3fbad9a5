"""Making a suite from a user's own cubes and labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import Array
from darksignal_tau.cubes import CubeFiles
from darksignal_tau.labels import Labels, read_labels
from darksignal_tau.settings import Mode
from darksignal_tau.suite import Manifest, Suite, fingerprint, write_suite


def import_suite(folder: Path, files: CubeFiles, labels_path: Path, mode: Mode) -> Suite:
    labels = read_labels(labels_path)
    rows = _label_rows(files, labels, labels_path)

    def entries() -> Iterator[tuple[dict[Mode, Array], dict[str, Any]]]:
        known: dict[int, tuple[str, int]] = {}
        for name, cube, row in zip(files.names, files, rows, strict=True):
            box = int(labels.box[row])
            twin, twin_box = known.setdefault(fingerprint(cube), (name, box))
            # A copy in the test set of a cube in the training set would flatter every figure.
            if twin_box != box:
                raise InputError(
                    f"{name} repeats {twin}: each slice has the same extremes. Remove it, or give both the same BOX."
                )
            yield {mode: cube}, {"box": box, "tau": float(labels.tau[row])}

    return write_suite(folder, Manifest(cubes=len(rows), modes=(mode,), layout=files.layout), np.float32, entries())


def _label_rows(files: CubeFiles, labels: Labels, source: Path) -> list[int]:
    """The row of labels for each cube. Across files they are matched by name, since a shell sorts 10 before 2."""
    if len(labels.tau) != sum(files.counts):
        raise InputError(f"{source} has {len(labels.tau):,} labels for {sum(files.counts):,} cubes. Each needs its τ.")
    if len(files.paths) == 1:
        return list(range(len(labels.tau)))
    if labels.files is None:
        raise InputError(f"{source} needs a column FILE, to say which of {len(files.paths)} files each label is for.")
    by_name: dict[str, list[int]] = {}
    for row, name in enumerate(labels.files):
        by_name.setdefault(Path(name).name, []).append(row)
    rows = []
    for path, count in zip(files.paths, files.counts, strict=True):
        if len(own := by_name.pop(path.name, [])) != count:
            raise InputError(
                f"{source} has {len(own)} labels for the {count} cubes of {path}. Names must match, and all differ."
            )
        rows += own
    return rows
