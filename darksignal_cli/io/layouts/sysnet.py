"""SYSNet's tables: its input, and the predicted counts that it calls weights."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.layouts.healpix import healpix_maps
from darksignal_cli.io.maps import MapSet, check_map_count
from darksignal_cli.io.options import ReadOptions

DESI_CLIP = (0.5, 2.0)


def is_sysnet(name: str, pixels: Index, columns: Mapping[str, Array]) -> bool:
    if columns.keys() == {"WEIGHT"}:
        return columns["WEIGHT"].size > len(pixels) or Path(name).name.startswith("nn-weights")
    return columns.keys() >= {"LABEL", "FEATURES"}


def sysnet_maps(
    name: str, pixels: Index, columns: dict[str, Array], header: Mapping[str, Any], options: ReadOptions
) -> MapSet:
    if not len(pixels) or any(len(values) != len(pixels) for values in columns.values()):
        raise InputError(f"{name} needs a row of each column for each of its pixels.")
    if "WEIGHT" in columns:
        return _output(name, pixels, columns["WEIGHT"].reshape(len(pixels), -1), header, options)
    features = columns.pop("FEATURES").reshape(len(pixels), -1)
    check_map_count(name, features.shape[1])
    if any(values.size != len(pixels) for values in columns.values()):
        raise InputError(f"{name}: in a SYSNet table, only the features may have several values to a pixel.")
    scalars = {key: values.ravel() for key, values in columns.items()}
    named = {f"FEATURE_{number}": values for number, values in enumerate(features.T)}
    maps = healpix_maps(name, pixels, scalars | named, header, options)
    return replace(maps, layout=f"SYSNet input, {maps.layout}", tracers=("LABEL",), withheld=tuple(scalars))


def _output(name: str, pixels: Index, chains: Array, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    predicted = chains.mean(axis=1)
    note = f"{name}: WEIGHT holds predicted counts; took the mean of {chains.shape[1]} chains"
    valid = np.isfinite(predicted) & (predicted > 0)
    if options.kind is None and valid.any():
        weights = 1 / predicted[valid] / np.mean(1 / predicted[valid])
        clipped = np.clip(weights, *DESI_CLIP)
        predicted[valid] = 1 / clipped
        note += (
            f", and as DESI does, clipped their normalised inverse to {list(DESI_CLIP)} in "
            f"{np.count_nonzero(clipped != weights):,} pixels (`kind=selection` clips none)"
        )
    maps = healpix_maps(name, pixels, {"WEIGHT": predicted}, header, options)
    return replace(maps, layout=f"SYSNet output, {maps.layout}", kind="selection", notes=(f"{note}.",))
