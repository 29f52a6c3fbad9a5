"""Bringing a user's data, templates, mask and weights onto one set of pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import COVERAGE_COLUMNS, Coverage, mask_coverage, native_coverage
from darksignal_cli.io.data import DataMap
from darksignal_cli.io.healpix import check_nside
from darksignal_cli.io.maps import MAX_NSIDE, Grid, MapSet, ReadOptions, Source
from darksignal_cli.io.regrid import Regrid, check_compatible, coarsened
from darksignal_cli.io.sources import read_source
from darksignal_cli.io.templates import (
    check_data_is_no_template,
    informative_templates,
    regrid_templates,
    template_columns,
)
from darksignal_cli.io.weights import WeightFile
from darksignal_cli.io.world import is_world, stored_world

MIN_PIXELS = 100
MIN_PIXELS_PER_TEMPLATE = 10


def load(
    data: Source | None = None,
    templates: Source | Sequence[Source] | None = None,
    *,
    mask: Source | None = None,
    weights: Source | None = None,
    corrected: Source | None = None,
    **options: Any,
) -> Inputs:
    """Read paths or arrays onto their common footprint. `options` are the fields of `ReadOptions`.

    An array is a HEALPix vector or a 2-D image. Give several templates as a list, or as a dict by name.
    """
    reader = _Reader(ReadOptions(**options))
    data_maps, weight_maps = reader.read(data, "data"), reader.read(weights, "weights")
    mask_maps, corrected_maps = reader.read(mask, "mask"), reader.read(corrected, "corrected")
    listed: Sequence[Any] = (
        templates if isinstance(templates, list | tuple) else [] if templates is None else [templates]
    )
    template_maps = [maps for source in listed if (maps := reader.read(source, "template"))]
    if not template_maps and data_maps and is_world(data_maps):
        template_maps = [data_maps]
    if not template_maps:
        raise InputError("No templates were given. Pass them with --templates FILE.")
    frame = check_compatible(reader.maps)

    masked = mask_coverage(mask_maps) if mask_maps else None
    data_map, weight_file = _main_maps(data_maps, weight_maps, masked, template_maps, reader.options)
    mains: list[DataMap | WeightFile] = [each for each in (data_map, weight_file) if each]
    if mains:
        finest = Coverage(mains[0].maps.geometry, mains[0].coverage)
    else:
        finest = Coverage(template_maps[0].geometry, native_coverage(template_maps[0], masked, template_maps))
    geometry = _working_grid(finest.geometry, [each.maps for each in mains], frame, reader.options)

    coverage = finest.on(geometry)
    chosen = [(maps, template_columns(maps, [m.column for m in mains if m.maps is maps])) for maps in template_maps]
    columns, complete = regrid_templates(chosen, geometry, finest)
    conditions = {"have no coverage, no value or are masked": coverage > 0}
    conditions |= {f"lack a template in {name}": present for name, present in complete.items()}
    if weight_file:
        weighted = Coverage(weight_file.maps.geometry, weight_file.coverage).on(geometry) > 0
        conditions[f"have no weight in {weight_file.maps.name}"] = weighted
    notes = [f"{each.maps.name}: read {each.description}." for each in mains]
    names = ", ".join(maps.name for maps in reader.maps)
    kept = _kept_pixels(conditions, len(columns), names, notes)
    geometry = geometry.subset(kept)

    sources = ", ".join(maps.name for maps in template_maps)
    matrix, template_names, dropped = informative_templates({k: v[kept] for k, v in columns.items()}, sources)
    footprint = Footprint(geometry, matrix, template_names, coverage[kept])
    notes = [*(_layout_note(maps, geometry) for maps in reader.maps), *notes, *dropped]
    inputs = Inputs(footprint, notes=tuple(notes), files=tuple(reader.files))
    if weight_file:
        inputs = replace(inputs, weight_map=weight_file.on(geometry, footprint.weights))
    if data_map:
        inputs = _with_data(inputs, data_map, geometry)
    if corrected_maps:
        inputs = replace(inputs, corrected=_corrected_contrast(corrected_maps, geometry, inputs.survey))
    return inputs


@dataclass
class _Reader:
    """Reads each file once, however many roles it has."""

    options: ReadOptions
    maps: list[MapSet] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)
    by_path: dict[Path, MapSet] = field(default_factory=dict)

    def read(self, source: Source | None, role: str) -> MapSet | None:
        if source is None:
            return None
        if isinstance(source, str | PathLike) and Path(source).resolve() in self.by_path:
            return self.by_path[Path(source).resolve()]
        maps, record = read_source(source, role, self.options)
        self.maps.append(maps)
        if record:
            self.files.append(record)
            self.by_path[record.path.resolve()] = maps
        return maps


def _main_maps(
    data: MapSet | None, weights: MapSet | None, mask: Coverage | None, templates: list[MapSet], options: ReadOptions
) -> tuple[DataMap | None, WeightFile | None]:
    data_map = weight_file = None
    if data:
        coverage = native_coverage(data, mask, [weights, *templates] if weights else templates)
        column, option = (None, "--data-column") if weights else (options.column, "--column")
        data_map = DataMap.read(data, options.data_column or column, options.data_kind, coverage, option)
    if weights:
        coverage = native_coverage(weights, mask, [data, *templates] if data else templates)
        weight_file = WeightFile.read(weights, options.column, options.kind, coverage)
    return data_map, weight_file


def _working_grid(anchor: Grid, mains: list[MapSet], frame: str | None, options: ReadOptions) -> Grid:
    """The anchor's pixels, at the coarsest Nside of the data, the weights and --nside."""
    if not isinstance(anchor, Sphere):
        return anchor
    available = min([anchor.nside, *(each.geometry.nside for each in mains if isinstance(each.geometry, Sphere))])
    nside = available if options.nside is None else min(check_nside("--nside", options.nside), available)
    if nside > MAX_NSIDE:
        raise InputError(f"Maps are analysed at Nside {MAX_NSIDE} at most, not {nside}. Degrade them with --nside.")
    return coarsened(replace(anchor, frame=frame), nside)


def _kept_pixels(conditions: dict[str, Flags], templates: int, names: str, notes: list[str]) -> Index:
    """The rows that meet every condition. The pixels that each one costs go into `notes`."""
    keep = np.ones_like(next(iter(conditions.values())))
    losses = []
    for reason, met in conditions.items():
        if lost := np.count_nonzero(keep & ~met):
            losses.append(f"{lost:,} that {reason}")
        keep &= met
    dropped = f" Dropped {'; '.join(losses)}." if losses else ""
    needed = max(MIN_PIXELS, MIN_PIXELS_PER_TEMPLATE * templates)
    if not keep.any():
        raise InputError(f"The footprints of {names} do not overlap.{dropped}")
    if keep.sum() < needed:
        raise InputError(
            f"Too few pixels: {names} share {keep.sum()}, and {templates} templates need {needed}.{dropped}"
        )
    notes.append(f"Kept {keep.sum():,} pixels.{dropped}")
    return np.flatnonzero(keep)


def _layout_note(maps: MapSet, geometry: Grid) -> str:
    change = ""
    if isinstance(geometry, Sphere) and isinstance(maps.geometry, Sphere) and maps.geometry.nside != geometry.nside:
        change = f"; {'degraded to' if maps.geometry.nside > geometry.nside else 'repeated at'} Nside {geometry.nside}"
    coverage = "".join(f"; coverage in {name}" for name in COVERAGE_COLUMNS if name in maps.columns)
    return f"{maps.name}: {maps.layout}{coverage}{change}."


def _with_data(inputs: Inputs, data: DataMap, geometry: Grid) -> Inputs:
    footprint, values = inputs.footprint, data.on(geometry)
    if np.ptp(values) == 0:
        raise InputError(f"{data.maps.name}: {data.column} is {values[0]:g} in every pixel that the maps share.")
    survey = data.survey(footprint, values)
    for same in (values, survey.values):
        check_data_is_no_template(footprint.templates, footprint.template_names, same, data.maps.name)
    world = stored_world(data.maps, survey, geometry)
    return replace(inputs, survey=survey, world=world, noise=data.maps.header.get("DSNOISE") if world else None)


def _corrected_contrast(maps: MapSet, geometry: Grid, survey: Survey | None) -> Array:
    """A map corrected elsewhere: a density contrast, or the weights that give one."""
    column = maps.column(None, ("WEIGHT", "CORRECTED"), COVERAGE_COLUMNS, "a file that holds that map alone")
    values = Regrid(maps.geometry, geometry).mean(maps.columns[column])
    if missing := np.count_nonzero(np.isnan(values)):
        raise InputError(f"{maps.name}: {column} is missing in {missing:,} of the world's pixels.")
    if column == "WEIGHT" and survey:
        return (1 + survey.values) * values * np.average(1 / values, weights=survey.weights) - 1
    if survey and survey.multiplicative and values.min() >= 0:
        raise InputError(
            f"{maps.name}: {column} is never negative, so it is not a density contrast. Name weights WEIGHT."
        )
    return values
