"""The maps that a catalogue gives: counts with their shot noise, and the weights of its objects by pixel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.catalogue.objects import IMAGING_WEIGHTS, Catalogue, Completeness
from darksignal_cli.io.catalogue.pixelise import REGION_PREFIX, Binning, PixelSums, nearby_sums, pixelise
from darksignal_cli.io.coverage import Coverage
from darksignal_cli.io.formats.rows import Chunk
from darksignal_cli.io.layouts.healpix import FRAME_NAMES
from darksignal_cli.io.maps import Grid, MapSet, Pixelised
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import resized, union

MIN_RANDOMS = 5
# Noise measured on fewer objects would follow the pixel's own count, and bias every fit that it weights.
OBJECTS_FOR_NOISE = 200
# Imaging weights are alike within a pixel. Below this share of their variance between pixels, they are shuffled.
MIN_SPATIAL_SHARE = 0.02


def coverage_from(randoms: PixelSums, name: str) -> Coverage:
    """Relative to the mean of the pixels whose neighbours all hold randoms."""
    geometry, weights = randoms.geometry, randoms.sums["weights"]
    if (typical := np.median(randoms.sums["objects"])) < MIN_RANDOMS:
        raise InputError(
            f"{name} has {typical:g} randoms in a typical pixel at Nside {geometry.nside}, and coverage needs "
            f"{MIN_RANDOMS}. Lower `nside`, or give more `randoms`."
        )
    neighbours = healpix_base(geometry.nside).neighbors(geometry.pixels)
    interior = np.all(np.isin(neighbours, geometry.pixels) | (neighbours < 0), axis=1)
    full = max(weights[interior].mean() if interior.any() else 0, np.median(weights[weights > 0]))
    return Coverage(geometry, weights / full)


def counts_map(
    catalogues: Sequence[Catalogue],
    galaxies: PixelSums,
    options: ReadOptions,
    footprint: Coverage | None,
    randoms: PixelSums | None,
) -> MapSet:
    """With no `footprint`, only the occupied pixels."""
    name = sample_name(catalogues)
    footprint = footprint or Coverage(galaxies.geometry, np.ones(len(galaxies.geometry.pixels)))
    geometry = footprint.geometry
    assert isinstance(geometry, Sphere)
    sums = galaxies.on(geometry)
    if not sums["weights"].any():
        raise InputError(f"{name} has no object inside the randoms or the mask: they do not overlap.")
    dispersion = _dispersion(geometry, sums) if galaxies.weighted else np.ones(len(geometry.pixels))
    if randoms:
        # The coverage is itself a count, and adds its own shot noise to the contrast.
        dispersion += _dispersion(geometry, randoms.sums) * sums["weights"].sum() / randoms.sums["weights"].sum()
    outside = galaxies.sums["objects"].sum() - sums["objects"].sum()
    maps = MapSet(
        name,
        geometry,
        {"COUNTS": sums["weights"], "FRACAREA": footprint.fraction},
        _layout(catalogues, galaxies),
        coverage="FRACAREA",
        notes=(f"{name}: left out {outside:,.0f} objects in pixels with no coverage.",) if outside else (),
        pixelised=Pixelised(galaxies.weighted, dispersion),
    )
    return _with_regions(maps, options, sums, randoms)


def weights_map(
    catalogues: Sequence[Catalogue],
    binning: Binning,
    options: ReadOptions,
    footprint: Coverage | None,
    randoms: PixelSums | None,
    data: Grid | None,
) -> MapSet:
    """The mean weight of each pixel's objects, so that counts × weight is their weighted count."""
    name, (column, *others) = sample_name(catalogues), {_weight_column(each, options.column) for each in catalogues}
    if others:
        raise InputError(f"{name} keep their imaging weights in different columns. Audit each alone.")

    def terms(chunk: Chunk, kept: Flags, completeness: Array) -> dict[str, Array]:
        given = chunk[column][kept]
        valid = np.isfinite(given) & (given > 0) & (completeness > 0)
        weight = np.where(valid, given, 1.0) ** (-1 if options.kind == "selection" else 1)
        share = completeness * valid
        sums = {"valid": 1.0 * valid, "invalid": 1.0 * ((given < 0) | np.isinf(given))}
        return sums | {"share": share, "times": share * weight, "over": share / weight}

    # The completeness only weights a mean here, so a WEIGHT that is being audited needs no explanation.
    plain = column == "WEIGHT" and options.object_weight is None
    if options.object_weight is not None:
        # The formula may be for the data, which can be another file.
        needed = set(Completeness.of(catalogues[0], options.object_weight, False).columns)
        plain = not all(each.rows.columns.keys() >= needed for each in catalogues)
    reading = replace(options, object_weight="none") if plain else options
    [galaxies] = pixelise(catalogues, binning, [reading], False, [column], terms)
    sums, geometry = galaxies.sums, galaxies.geometry
    if not sums["valid"].any():
        raise InputError(f"{name}: {column} is zero, negative or missing for every object.")
    scatter, invalid = _scatter(name, column, sums), int(sums["invalid"].sum())
    notes = []
    if unweighted := sums["objects"].sum() - sums["valid"].sum() - invalid:
        notes.append(f"{name}: left out {unweighted:,.0f} objects whose weight is zero or missing.")
    if isinstance(data, Sphere):
        # An empty pixel is data, and stays empty under any weight.
        geometry = replace(geometry, pixels=union(geometry.pixels, resized(data, binning.nside).pixels))
        sums = galaxies.on(geometry)
        share, times = nearby_sums(geometry, sums["valid"], 1, [sums["share"], sums["times"]])
        if empty := np.count_nonzero(sums["valid"] == 0):
            notes.append(f"{name}: gave {empty:,} pixels with no object the mean weight of those nearby.")
    else:
        share, times = sums["share"], sums["times"]
    with np.errstate(invalid="ignore"):
        columns = {column: (times / share) ** (-1 if options.kind == "selection" else 1)}
    if footprint:
        columns["FRACAREA"] = footprint.on(geometry)
    maps = MapSet(
        name,
        geometry,
        columns,
        _layout(catalogues, galaxies),
        coverage="FRACAREA" if footprint else None,
        kind=options.kind or ("weight" if column.startswith("WEIGHT") else None),
        notes=tuple(notes),
        pixelised=Pixelised(galaxies.weighted, scatter=scatter, invalid=invalid),
    )
    return _with_regions(maps, options, sums, randoms)


def _weight_column(catalogue: Catalogue, asked: str | None) -> str:
    columns = catalogue.rows.columns
    found = [name for name in IMAGING_WEIGHTS if name in columns]
    if "TARGETID_DATA" in columns:
        raise InputError(_randoms_message(catalogue.name, "has a TARGETID_DATA column"))
    if asked is None and len(found) != 1:
        raise InputError(
            f"{catalogue.name} is a catalogue with the columns {', '.join(columns)}. "
            "Name its imaging weight with `column`."
        )
    if asked is not None and asked.upper() == "WEIGHT" and "WEIGHT_SYS" in columns:
        raise InputError(f"{catalogue.name}: WEIGHT includes completeness weights. Audit `column=WEIGHT_SYS`.")
    return found[0] if asked is None else asked.upper()


def _scatter(name: str, column: str, sums: dict[str, Array]) -> float:
    """The variance of the selection 1/w within pixels, over its mean squared.

    Objects sample the sky in proportion to the selection, so weighting each by w makes these means over area.
    """
    count, share, times, over = (sums[key][sums["valid"] > 0] for key in ("valid", "share", "times", "over"))
    selection = share / times
    variance = np.maximum(over / times - selection**2, 0)
    several = count > 1
    if not several.any():
        raise InputError(f"{name} has no two objects in one pixel. Lower `nside`.")
    within = np.average((variance * count)[several] / (count[several] - 1), weights=count[several] - 1)
    total = over.sum() / times.sum() - (share.sum() / times.sum()) ** 2
    if within < 1e-14:
        return 0.0
    if within > (1 - MIN_SPATIAL_SHARE) * total and len(count) > 1:
        raise InputError(_randoms_message(name, f"has a {column} that varies as much within a pixel as across the sky"))
    return float(within / selection.mean() ** 2)


def _randoms_message(name: str, evidence: str) -> str:
    return (
        f"{name} {evidence}, so it looks like randoms. Their weights are drawn from galaxies elsewhere and say "
        "nothing of their own position. Audit the galaxies, and pass this file with `randoms`."
    )


def _dispersion(geometry: Sphere, sums: dict[str, Array]) -> Array:
    """Σw²/Σw, the variance of a weighted count over its mean."""
    counted = sums["objects"] * (sums["weights"] > 0)
    squares, weights = nearby_sums(geometry, counted, OBJECTS_FOR_NOISE, [sums["squares"], sums["weights"]])
    return squares / weights


def _with_regions(maps: MapSet, options: ReadOptions, sums: dict[str, Array], randoms: PixelSums | None) -> MapSet:
    """Each pixel goes to the region of most of its randoms, or else of the galaxies in or nearest to it."""
    assert isinstance(maps.geometry, Sphere)
    for source in (randoms.on(maps.geometry) if randoms else {}, sums):
        if keys := sorted(key for key in source if key.startswith(REGION_PREFIX)):
            votes = [source[key] for key in keys]
            codes = nearby_sums(maps.geometry, np.sum(votes, axis=0), 1, votes).argmax(axis=0).astype(float)
            labels = tuple(key.removeprefix(REGION_PREFIX) for key in keys)
            return replace(maps, columns=maps.columns | {options.region_column: codes}, region_names=labels)
    return maps


def sample_name(catalogues: Sequence[Catalogue]) -> str:
    names = [each.name for each in catalogues]
    return ", ".join(names) if len(names) < 5 else f"{names[0]} and {len(names) - 1} more files"


def _layout(catalogues: Sequence[Catalogue], galaxies: PixelSums) -> str:
    grid = f"Nside {galaxies.geometry.nside}, frame {FRAME_NAMES[galaxies.geometry.frame]}"
    return f"{catalogues[0].rows.format} catalogue, {galaxies.description}, pixelised at {grid}"
