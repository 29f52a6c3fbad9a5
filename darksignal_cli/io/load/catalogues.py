"""Choosing the pixels and the footprint on which catalogues meet the other inputs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.catalogue.maps import counts_map, coverage_from, weights_map
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.catalogue.pixelise import Binning, PixelSums, pixelise
from darksignal_cli.io.coverage import Coverage, mask_coverage, stated_coverage
from darksignal_cli.io.formats.rows import TABLE_SUFFIX
from darksignal_cli.io.layouts.healpix import check_working_nside
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.templates import TemplateFiles
from darksignal_cli.io.maps import MapSet, Source
from darksignal_cli.io.options import FOR_CATALOGUES
from darksignal_cli.io.regrid import check_compatible, resized
from darksignal_cli.io.sources import expand


def catalogue_maps(
    reader: Reader,
    catalogues: dict[str, Catalogue],
    randoms: Source | Sequence[Source] | None,
    maps: dict[str, MapSet],
    templates: TemplateFiles,
) -> dict[str, MapSet]:
    """The maps of the catalogues that serve as "data" or "weights". `maps` are the other inputs, by role."""
    options = reader.options
    if not catalogues:
        given = ["randoms"] * (randoms is not None) + [name for name in FOR_CATALOGUES if getattr(options, name)]
        if given:
            raise InputError(f"--{given[0].replace('_', '-')} applies to a catalogue, and the inputs are maps.")
        return {}
    binning = _binning(maps, templates, options.nside)
    points, footprint, notes = None, None, []
    if paths := expand(randoms, TABLE_SUFFIX):
        points, names = _randoms(reader, paths, binning), ", ".join(map(str, paths))
        footprint, notes = coverage_from(points, names), [f"{names}: coverage from {points.description}."]
    found = {}
    if "data" in catalogues:
        footprint = footprint or _stated_footprint(catalogues["data"].name, binning, maps, templates)
        found["data"] = counts_map(catalogues["data"], binning, options, footprint, points)
    if "weights" in catalogues:
        data = (maps | found).get("data")
        found["weights"] = weights_map(
            catalogues["weights"], binning, options, footprint, points, data.geometry if data else None
        )
    for role, catalogue in catalogues.items():
        reader.record(catalogue.rows.path, role)
    return {role: replace(each, notes=(*each.notes, *notes)) for role, each in found.items()}


def _binning(maps: dict[str, MapSet], templates: TemplateFiles, asked: int | None) -> Binning:
    """`nside`, else that of the data or weight map, else the first template file's; likewise the frame."""
    first = next(templates.maps())
    if flat := [each for each in (*maps.values(), first) if not isinstance(each.geometry, Sphere)]:
        raise InputError(f"{flat[0].name} is a flat image, and a catalogue needs HEALPix maps.")
    nsides = [getattr(maps[role].geometry, "nside", 0) for role in ("data", "weights") if role in maps]
    nside = check_working_nside(asked, min(nsides) if nsides else asked or getattr(first.geometry, "nside", 0))
    frame = check_compatible(list(maps.values())) or first.frame or "C"
    return Binning(nside, frame, mask_coverage(maps["mask"]) if "mask" in maps else None)


def _randoms(reader: Reader, paths: Sequence[Source], binning: Binning) -> PixelSums:
    """Read once, however many redshift bins use them."""
    if "randoms" not in reader.shared:
        catalogues = []
        for path in paths:
            if (catalogue := Catalogue.open(path, reader.options)) is None:
                raise InputError(f"{path!s} is not a catalogue with RA and DEC, as `randoms` needs. Is it a `mask`?")
            catalogues.append(catalogue)
        reader.shared["randoms"] = pixelise(catalogues, binning, reader.options, are_randoms=True)
        for catalogue in catalogues:
            reader.record(catalogue.rows.path, "randoms")
    return reader.shared["randoms"]


def _stated_footprint(name: str, binning: Binning, maps: dict[str, MapSet], templates: TemplateFiles) -> Coverage:
    aligned = (each for each in chain(maps.values(), templates.maps()) if each.frame in (None, binning.frame))
    coverage = binning.mask or next(filter(None, map(stated_coverage, aligned)), None)
    if coverage is None or not isinstance(coverage.geometry, Sphere):
        raise InputError(
            f"{name} is a catalogue, which cannot tell an empty pixel from an unobserved one. "
            "Give its footprint with `randoms` or `mask`."
        )
    geometry = resized(
        replace(coverage.geometry.subset(coverage.fraction.nonzero()[0]), frame=binning.frame), binning.nside
    )
    return Coverage(geometry, coverage.on(geometry))
