"""Choosing the pixels and the footprint on which catalogues meet the other inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darksignal_cli.core.memory import check_memory
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.catalogue.maps import counts_map, coverage_from, sample_name, weights_map
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.catalogue.overlap import check_randoms_are_not_galaxies
from darksignal_cli.io.catalogue.pixelise import Binning, PixelSums, pixelise
from darksignal_cli.io.coverage import Coverage, as_coverage, least_coverage, mask_coverage
from darksignal_cli.io.frames import shared_frame
from darksignal_cli.io.layouts.healpix import check_working_nside
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.regions import in_northern_cap
from darksignal_cli.io.load.template_files import TemplateFiles
from darksignal_cli.io.maps import MapSet, Source
from darksignal_cli.io.options import FOR_CATALOGUES
from darksignal_cli.io.regrid import check_compatible, grid_nside, resized
from darksignal_cli.io.sources import listed

# Imaging changes a cap's mean density by some 10%. A step this large comes from the number of randoms given for it.
MAX_CAP_RATIO = 1.3
CAP_SIGMAS = 5


def catalogue_maps(
    reader: Reader,
    catalogues: dict[str, list[Catalogue]],
    randoms: Source | Sequence[Source] | None,
    maps: dict[str, MapSet],
    templates: TemplateFiles,
) -> dict[str, MapSet]:
    """The maps of the catalogues that serve as "data" or "weights". `maps` are the other inputs, by role."""
    options = reader.options
    if not catalogues:
        given = ["randoms"] * (randoms is not None) + [name for name in FOR_CATALOGUES if getattr(options, name)]
        if given := given + ["z_column"] * (options.z_column.upper() != "Z"):
            raise InputError(f"`{given[0]}` applies to a catalogue, and the inputs are maps.")
        return {}
    for role, files in catalogues.items():
        reader.record_catalogues(files, role)
    if uniform := Catalogue.open_all(randoms, options):
        reader.record_catalogues(uniform, "randoms")
    elif listed(randoms):
        raise InputError(
            f"{listed(randoms)[0]!s} is not a catalogue with RA and DEC, as `randoms` needs. Is it a `mask`?"
        )
    elif options.random_weight:
        raise InputError("`random_weight` applies to `randoms`, and none were given.")
    binning = _binning(sample_name(next(iter(catalogues.values()))), maps, templates, options.nside)
    points, footprint, notes = None, None, []
    if uniform:
        points, names = _sums(reader, uniform, binning, "randoms"), sample_name(uniform)
        footprint, notes = coverage_from(points, names), [f"{names}: coverage from {points.description}."]
    found = {}
    if files := catalogues.get("data", []):
        galaxies = _sums(reader, files, binning, "data")
        if points:
            check_randoms_are_not_galaxies(galaxies.sketches, points.sketches)
        footprint = footprint or _stated_footprint(sample_name(files), binning, maps, templates)
        found["data"] = counts_map(files, galaxies, options, footprint, points)
        if points and len(files) + len(uniform) > 2 and options.region_column != "CAPS":
            _check_caps_agree(galaxies, points)
    if files := catalogues.get("weights", []):
        data = (maps | found).get("data")
        found["weights"] = weights_map(files, binning, options, footprint, points, data.geometry if data else None)
    return {role: replace(each, notes=(*each.notes, *notes)) for role, each in found.items()}


def _binning(name: str, maps: dict[str, MapSet], templates: TemplateFiles, asked: int | None) -> Binning:
    """At `nside`, else that of the data or weight map, else the coarsest template's; in the maps' frame."""
    grids = {each.name: (grid_nside(each.geometry), each.frame) for each in maps.values()} | templates.grids()
    if flat := [name for name, (nside, _) in grids.items() if not nside]:
        raise InputError(f"{flat[0]} is a flat image, and a catalogue needs HEALPix maps.")
    mains = [grids[maps[role].name][0] for role in ("data", "weights") if role in maps]
    coarsest = min(nside for nside, _ in templates.grids().values())
    nside = check_working_nside(asked, min(mains) if mains else asked or coarsest)
    frames = {name: frame for name, (_, frame) in grids.items()}
    # The objects are equatorial. They can be rotated exactly, but a silent map might share their frame or another's.
    shared_frame({name: "C"} | frames)
    frame = check_compatible(list(maps.values())) or shared_frame(frames) or "C"
    return Binning(nside, frame, mask_coverage(maps["mask"]) if "mask" in maps else None)


def _sums(reader: Reader, catalogues: Sequence[Catalogue], binning: Binning, role: str) -> PixelSums:
    """Read once, however many redshift bins there are."""
    if role not in reader.shared:
        sums = pixelise(catalogues, binning, reader.bins, are_randoms=role == "randoms")
        reader.shared[role] = {tuple(each.zbins): found for each, found in zip(reader.bins, sums, strict=True)}
    return reader.shared[role][tuple(reader.options.zbins)]


def _check_caps_agree(galaxies: PixelSums, randoms: PixelSums) -> None:
    """Each cap's files come with their own number of randoms, and a difference would be fitted as a systematic."""
    north, inside = in_northern_cap(randoms.geometry), galaxies.on(randoms.geometry)
    counts, weights, area = (
        np.bincount(north, each, 2) for each in (inside["objects"], inside["weights"], randoms.sums["weights"])
    )
    if counts.all() and area.all():
        ratio = weights[1] / area[1] / (weights[0] / area[0])
        if abs(np.log(ratio)) > np.log(MAX_CAP_RATIO) + CAP_SIGMAS * np.sqrt(np.sum(1 / counts)):
            raise InputError(
                f"There are {ratio:.2f} times as many galaxies to a random in the North Galactic Cap as in the South. "
                "Give the caps equally dense `randoms`, or fit them apart with `regions=caps`."
            )


def _stated_footprint(name: str, binning: Binning, maps: dict[str, MapSet], templates: TemplateFiles) -> Coverage:
    stated = (
        least_coverage(each for each in files if each.frame in (None, binning.frame))
        for files in (maps.values(), templates.with_coverage())
    )
    coverage = as_coverage(binning.mask) or next(filter(None, stated), binning.mask)
    if coverage is None or not isinstance(coverage.geometry, Sphere):
        raise InputError(
            f"{name} is a catalogue, which cannot tell an empty pixel from an unobserved one. "
            "Give its footprint with `randoms` or `mask`."
        )
    sphere, fraction = coverage.geometry, coverage.fraction
    if binning.mask and coverage is not binning.mask:
        # The mask vetoes objects at its own resolution, and so takes its share of each pixel's area.
        fraction = fraction * binning.mask.on(sphere)
    pixels = int(np.count_nonzero(fraction) * (binning.nside / sphere.nside) ** 2)
    check_memory("reading", pixels, 1, binning.nside)
    geometry = resized(replace(sphere.subset(fraction.nonzero()[0]), frame=binning.frame), binning.nside)
    return Coverage(geometry, Coverage(sphere, fraction).on(geometry))
