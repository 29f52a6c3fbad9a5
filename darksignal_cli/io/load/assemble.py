"""Bringing a user's data, templates, mask and weights onto one set of pixels."""

from dataclasses import replace
from itertools import chain

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.memory import check_memory
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import Coverage, coverage_columns, mask_coverage, native_coverage
from darksignal_cli.io.frames import shared_frame
from darksignal_cli.io.layouts.healpix import FRAME_NAMES, check_working_nside
from darksignal_cli.io.load.data import DataMap, data_column, with_empty_pixels
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.regions import region_members
from darksignal_cli.io.load.template_files import TemplateFiles
from darksignal_cli.io.load.templates import TemplateStack, check_data_is_no_template, informative_templates
from darksignal_cli.io.load.weights import WeightFile
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import Regrid, check_compatible, grid_nside, resized
from darksignal_cli.io.world import NOISE_SCALE, is_world, stored_world

MIN_PIXELS = 100
MIN_PIXELS_PER_TEMPLATE = 10


def assemble(reader: Reader, maps: dict[str, MapSet], templates: TemplateFiles) -> Inputs:
    """`maps` are by role: data, weights, mask and corrected."""
    check_compatible(list(maps.values()))
    mask = mask_coverage(maps["mask"]) if "mask" in maps else None
    data_map, weight_file = _main_maps(maps.get("data"), maps.get("weights"), mask, templates, reader.options)
    mains: list[DataMap | WeightFile] = [each for each in (data_map, weight_file) if each]
    anchor = mains[0].maps if mains else _leading_template(templates, check_compatible(list(maps.values())))
    others = [anchor, *maps.values()]
    frame = check_compatible(others)
    native = mains[0].coverage if mains else native_coverage(anchor, mask, templates.with_coverage())
    finest = Coverage(anchor.geometry, native)
    geometry = _working_grid(anchor.geometry, [each.maps for each in mains], frame, reader.options)

    notes = [note for each in others for note in _file_notes(each, geometry)]
    stack = TemplateStack(anchor, geometry, [finest, mask] if mask else [finest])
    for template_maps, columns in templates:
        check_memory("reading", len(geometry.pixels), len(stack.columns) + len(columns), grid_nside(geometry) or None)
        stack.add(template_maps, columns)
        notes += _file_notes(template_maps, geometry)
    if isinstance(geometry, Sphere):
        stated = shared_frame({each.name: each.frame for each in others} | stack.frames)
        geometry = replace(geometry, frame=frame or stated)
    labelled = chain(others, templates.with_column(reader.options.region_column))
    regions = region_members(reader, geometry, anchor, labelled)
    reader.check_options_were_used()
    notes += [*templates.notes(), *(f"{each.maps.name}: read {each.description}." for each in mains)]

    coverage = finest.on(geometry)
    conditions = {"have no coverage, no value or are masked": coverage > 0}
    conditions |= {f"lack a template in {name}": present for name, present in stack.complete.items()}
    if weight_file:
        weighted = Coverage(weight_file.maps.geometry, weight_file.coverage).on(geometry) > 0
        conditions[f"have no weight in {weight_file.maps.name}"] = weighted
    if regions:
        conditions["are in no region"] = np.any(list(regions.values()), axis=0)
    names = ", ".join(dict.fromkeys([*(each.name for each in others), *stack.complete]))
    kept = _kept_pixels(conditions, len(stack.columns), names, notes)
    geometry = geometry.subset(kept)

    columns = {name: stack.columns.pop(name)[kept] for name in list(stack.columns)}
    if reader.options.every_template:
        matrix, template_names, dropped = np.column_stack(list(columns.values())), tuple(columns), list[str]()
    else:
        matrix, template_names, dropped = informative_templates(columns, ", ".join(stack.complete))
    footprint = Footprint(geometry, matrix, template_names, coverage[kept])
    inputs = Inputs(
        footprint,
        notes=tuple(dict.fromkeys([*notes, *dropped])),
        files=tuple(reader.files.values()),
        template_records={name: stack.records[name] for name in template_names},
        read_options=reader.options.given(),
        regions={name: np.flatnonzero(members[kept]) for name, members in regions.items() if members[kept].any()},
    )
    if weight_file:
        inputs = replace(inputs, weight_map=weight_file.on(geometry, footprint.coverage))
    if data_map:
        inputs = _with_data(inputs, data_map, geometry)
    if weight_file and inputs.survey and inputs.weight_map:
        if "DSREG2" in weight_file.maps.header and not regions:
            raise InputError(f"{weight_file.maps.name} was normalised in each of its regions. Pass `regions=REGION`.")
        weight_file.check_against(inputs.survey, inputs.weight_map)
    if "corrected" in maps:
        inputs = replace(inputs, corrected=_corrected_contrast(maps["corrected"], geometry, inputs.survey))
    return inputs


def pixels_needed(templates: int) -> int:
    return max(MIN_PIXELS, MIN_PIXELS_PER_TEMPLATE * templates)


def _main_maps(
    data: MapSet | None, weights: MapSet | None, mask: Coverage | None, templates: TemplateFiles, options: ReadOptions
) -> tuple[DataMap | None, WeightFile | None]:
    data_map = weight_file = None
    if data:
        asked, option = (None, "`data_column`") if weights else (options.column, "`column`")
        column = data_column(data, options.data_column or asked, option, options.region_column)
        templates.take(data, column)
        data = with_empty_pixels(data, column, mask) if options.missing == "empty" and not data.pixelised else data
        coverage = native_coverage(data, mask, [weights] if weights else [], templates.with_coverage())
        data_map = DataMap.read(data, column, coverage, options)
    if weights:
        coverage = native_coverage(weights, mask, [data] if data else [], templates.with_coverage())
        weight_file = WeightFile.read(weights, options.column, options.kind, coverage)
        templates.take(weights, weight_file.column)
    return data_map, weight_file


def _leading_template(templates: TemplateFiles, frame: str | None) -> MapSet:
    """With no data or weights, the coarsest template in the shared frame gives the pixels."""
    grids = templates.grids()
    frame = frame or shared_frame({name: stated for name, (_, stated) in grids.items()})
    leading = min(grids, key=lambda name: (grids[name][1] not in (None, frame), grids[name][0]))
    return next(maps for maps, _ in templates if maps.name == leading)


def _working_grid(anchor: Grid, mains: list[MapSet], frame: str | None, options: ReadOptions) -> Grid:
    """The anchor's pixels, at the coarsest Nside of the data, the weights and `nside`."""
    if not isinstance(anchor, Sphere):
        return anchor
    available = min([anchor.nside, *(each.geometry.nside for each in mains if isinstance(each.geometry, Sphere))])
    return resized(replace(anchor, frame=frame), check_working_nside(options.nside, available))


def _kept_pixels(conditions: dict[str, Flags], templates: int, names: str, notes: list[str]) -> Index:
    """The rows that meet every condition. The pixels that each one costs go into `notes`."""
    keep = np.ones_like(next(iter(conditions.values())))
    losses = []
    for reason, met in conditions.items():
        if lost := np.count_nonzero(keep & ~met):
            losses.append(f"{lost:,} that {reason}")
        keep &= met
    dropped = f" Dropped {'; '.join(losses)}." if losses else ""
    needed = pixels_needed(templates)
    if not keep.any():
        raise InputError(f"The footprints of {names} do not overlap.{dropped}")
    if keep.sum() < needed:
        raise InputError(
            f"Too few pixels: {names} share {keep.sum()}, and {templates} templates need {needed}.{dropped}"
        )
    notes.append(f"Kept {keep.sum():,} pixels.{dropped}")
    return np.flatnonzero(keep)


def _file_notes(maps: MapSet, geometry: Grid) -> list[str]:
    changes = [f"coverage in {maps.coverage}"] if maps.coverage else []
    if isinstance(geometry, Sphere) and isinstance(maps.geometry, Sphere):
        if maps.geometry.nside != geometry.nside:
            verb = "degraded to" if maps.geometry.nside > geometry.nside else "repeated at"
            changes.append(f"{verb} Nside {geometry.nside}")
        if len({maps.frame, geometry.frame} - {None}) > 1:
            changes.append(f"rotated to {FRAME_NAMES[geometry.frame]}")
    return ["; ".join([f"{maps.name}: {maps.layout}", *changes]) + ".", *maps.notes]


def _with_data(inputs: Inputs, data: DataMap, geometry: Grid) -> Inputs:
    values = data.on(geometry)
    if np.ptp(values) == 0:
        raise InputError(f"{data.maps.name}: {data.column} is {values[0]:g} in every pixel that the maps share.")
    footprint, noise = data.with_shot_noise(inputs.footprint, geometry)
    if is_world(data.maps) and NOISE_SCALE in data.maps.columns:
        scale = Regrid(data.maps.geometry, geometry).mean(data.maps.columns[NOISE_SCALE], data.coverage)
        footprint = replace(footprint, noise_scale=scale)
    survey = data.survey(footprint, values)
    for same in (values, survey.values):
        check_data_is_no_template(footprint.templates, footprint.template_names, same, data.maps.name)
    world = stored_world(data.maps, survey, geometry)
    noise = data.maps.header.get("DSNOISE") if world else noise
    return replace(inputs, footprint=footprint, survey=survey, world=world, noise=noise)


def _corrected_contrast(maps: MapSet, geometry: Grid, survey: Survey | None) -> Array:
    """A map corrected elsewhere: a density contrast, or the weights that give one."""
    column = maps.column(None, ("WEIGHT", "CORRECTED"), coverage_columns(maps), "a file that holds that map alone")
    values = Regrid(maps.geometry, geometry).mean(maps.columns[column])
    if missing := np.count_nonzero(np.isnan(values)):
        raise InputError(f"{maps.name}: {column} is missing in {missing:,} of the world's pixels.")
    if column == "WEIGHT" and survey:
        return (1 + survey.values) * values * np.average(1 / values, weights=survey.coverage) - 1
    if survey and survey.multiplicative and values.min() >= 0:
        raise InputError(
            f"{maps.name}: {column} is never negative, so it is not a density contrast. Name weights WEIGHT."
        )
    return values
