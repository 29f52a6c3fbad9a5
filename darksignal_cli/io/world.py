"""The file that `simulate` writes: an observation with its truth and templates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from darksignal_cli.core.survey import Survey, World
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid
from darksignal_cli.io.write.fits import write_fits

TEMPLATE_PREFIX = "T_"
NOISE_SCALE = "NOISE_SCALE"
TRUTH_COLUMNS = ("SIGNAL", "CONTAMINATION", "NOISE")


def is_world(maps: MapSet) -> bool:
    return maps.header.get("DSKIND") == "world"


def write_world(path: Path, world: World, noise: float, cards: Mapping[str, Any]) -> None:
    survey = world.survey
    columns: dict[str, Array] = {}
    if survey.multiplicative:
        counts = survey.counts
        columns["COUNTS"] = (1 + survey.values) * survey.coverage / noise if counts is None else counts
    columns |= {"CONTRAST": survey.values, "FRACAREA": survey.coverage}
    columns |= dict(zip(TRUTH_COLUMNS, (world.signal, world.contamination, world.noise), strict=True))
    if world.selection is not None:
        columns["SELECTION"] = world.selection
    if survey.footprint.noise_scale is not None:
        columns[NOISE_SCALE] = survey.footprint.noise_scale
    columns |= {TEMPLATE_PREFIX + name: survey.templates[:, i] for i, name in enumerate(survey.template_names)}
    write_fits(path, survey.geometry, columns, {"DSKIND": "world", "DSNOISE": noise, **cards})


def stored_world(maps: MapSet, survey: Survey, geometry: Grid) -> World | None:
    """The truth on the pixels in use. Degrading mixes the parts, so then there is none."""
    regrid = Regrid(maps.geometry, geometry)
    if not is_world(maps) or regrid.children > 1:
        return None
    if missing := [name for name in TRUTH_COLUMNS if name not in maps.columns]:
        raise InputError(f"{maps.name} is a simulated world without its {', '.join(missing)}. It may be truncated.")
    signal, contamination, noise = (regrid.mean(maps.columns[name]) for name in TRUTH_COLUMNS)
    if "SELECTION" not in maps.columns:
        return World(survey, signal, contamination, noise)
    # A mask changes the mean density, and with it the contrast that the parts must add up to.
    selection = regrid.mean(maps.columns["SELECTION"])
    # An additive contaminant also dilutes the signal, and that part is no noise.
    dilution = (contamination - (selection - 1) * (1 + signal + noise)) / selection
    clean = (1 + survey.values) / selection - 1 - dilution
    return World(survey, signal, survey.values - clean, clean - signal, selection)
