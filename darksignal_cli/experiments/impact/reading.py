"""Theory from a user's tables."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.io.curves import read_redshift_curve
from darksignal_cli.io.sources import record_file
from darksignal_cli.theory.angular import Galaxies, Theory
from darksignal_cli.theory.cosmology import pyccl

File = str | PathLike[str]


def load_theory(
    nz: File | Sequence[File],
    bias: float | File | Sequence[float | File],
    *,
    magnification: float | Sequence[float] | None = None,
    **options: Any,
) -> Theory:
    """From one table of z and n(z) for each bin. `options` are those of `Theory`: `rsd`, `fnl_p` and `cosmology`.

    `bias` is a number or a table of z and b(z). It and `magnification` are given once, or once for each bin.
    """
    pyccl()
    paths = [Path(each) for each in _listed(nz)]
    samples, files = [], []
    settings = [_for_each("bias", bias, len(paths)), _for_each("magnification", magnification, len(paths))]
    for path, linear_bias, slope in zip(paths, *settings, strict=True):
        z, counts = read_redshift_curve(path)
        files.append(record_file(path, "nz"))
        try:
            values = float(linear_bias)
        except (TypeError, ValueError):
            if not Path(linear_bias).exists():
                raise InputError(f"`bias` takes a number or a file, and {linear_bias} is neither.") from None
            values = np.interp(z, *read_redshift_curve(linear_bias))  # type: ignore[assignment]
            files.append(record_file(Path(linear_bias), "bias"))
        try:
            samples.append(Galaxies(z, counts, values, slope))
        except InputError as error:
            raise InputError(f"With {path}: {error}") from None
    return Theory(samples, files=tuple(dict.fromkeys(files)), **options)


def _listed(given: Any) -> list[Any]:
    return list(given) if np.ndim(given) else [given]


def _for_each(option: str, given: Any, bins: int) -> list[Any]:
    values = _listed(given)
    if len(values) not in (1, bins):
        raise InputError(f"Give `{option}` once, or once for each of the {bins} `nz`, not {len(values)} times.")
    return values * (bins // len(values))
