"""Reading a tracer: an independent map of the same structure, with its own mask, frame and Nside."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.core.tracer import AlignedTracer
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere, pixel_window
from darksignal_cli.io.coverage import coverage_columns, mask_coverage
from darksignal_cli.io.formats.fits import header_cards, open_fits
from darksignal_cli.io.frames import Rotation
from darksignal_cli.io.layouts.healpix import FRAME_NAMES, healpix_maps
from darksignal_cli.io.layouts.read import read_maps
from darksignal_cli.io.maps import MapSet, Source, is_whole
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import Regrid, check_compatible
from darksignal_cli.io.sources import first_bytes, record_file
from darksignal_cli.io.spectrum import read_spectrum
from darksignal_cli.io.tracer_filter import mask_imprint, scales_with_power

USUAL_COLUMNS = ("KAPPA", "TRACER", "DELTA", "COUNTS")
# A multipole is tested where the filter keeps at least this share of its peak.
MIN_FILTER = 0.1
# More of a map than this is exactly zero only where it was masked.
MAX_CHANCE_ZEROS = 0.01
MIN_OVERLAP = 100
HARMONIC_COLUMNS, HARMONIC_NSIDE = ["index", "real", "imag"], 512


class TooLittleOverlap(InputError):
    """The tracer can test nothing on this footprint."""


@dataclass(frozen=True, eq=False)
class Tracer:
    """A tracer on its own pixels. `values` are as stored, even where `mask` is 0."""

    name: str
    geometry: Sphere
    values: Array
    mask: Array
    own_mask: Array
    """The mask that the map was made with: its file's, if that has one."""
    cross_spectrum: Spectrum | None = None
    filter: Spectrum | None = None
    foregrounds: tuple[str, ...] = ()
    files: tuple[InputFile, ...] = ()
    notes: tuple[str, ...] = ()
    _coarser: dict[int, "Tracer"] = field(default_factory=dict, repr=False)

    def on(self, footprint: Footprint) -> AlignedTracer:
        """Averaged over each pixel of the footprint, in its frame."""
        target = footprint.geometry
        if not isinstance(target, Sphere):
            raise InputError("A `tracer` needs HEALPix maps, and these are flat images.")
        rotate = len({self.geometry.frame, target.frame} - {None}) > 1
        source = self._degraded(target.nside * (2 if rotate else 1))
        regrid = Rotation(source.geometry, target) if rotate else Regrid(source.geometry, target)
        mask = np.nan_to_num(regrid.mean(source.mask))
        if (overlap := np.count_nonzero(mask)) < MIN_OVERLAP:
            raise TooLittleOverlap(f"{self.name} and its mask cover {overlap} of the survey's pixels: too few to test.")

        def moved(values: Array) -> Array:
            return np.divide(regrid.mean(values * source.mask), mask, out=np.zeros_like(mask), where=mask > 0)

        lmin, lmax = self._degraded(target.nside)._scales
        imprint = mask_imprint(source.geometry, source.values, source.mask, source.own_mask, lmin)
        values = moved(source.values if imprint is None else source.values - imprint)
        if np.ptp(values[mask > 0]) == 0:
            raise InputError(f"{self.name} is constant over the survey's footprint.")

        ell = target.scales
        response = pixel_window(source.geometry.nside, ell) ** 2
        response *= pixel_window(target.nside, ell) ** 2 if rotate else 1.0
        response *= self.filter.at(ell) if self.filter else 1.0
        # Power just past the last multipole analysed leaks in through the mask, if the tracer has any there.
        response *= (ell >= lmin) & ((ell <= lmax) | (lmax == target.max_scale))
        changes = [f"rotated to {FRAME_NAMES[target.frame]}"] if rotate else []
        changes += [f"brought to Nside {target.nside}"] if self.geometry.nside != target.nside else []
        changes += [] if imprint is None else ["the imprint of its own mask was taken out"]
        share = np.average(mask, weights=footprint.coverage)
        note = "; ".join([f"{self.name}: covers {share:.0%} of the footprint", *changes, f"has {lmin} ≤ ℓ ≤ {lmax}."])
        stated = None not in (self.geometry.frame, target.frame)
        return AlignedTracer(
            self.name,
            values,
            mask,
            lmin,
            lmax,
            response,
            self.cross_spectrum,
            self.foregrounds,
            stated,
            (note,),
            None if imprint is None else moved(imprint),
        )

    def recorded_in(self, inputs: Inputs) -> Inputs:
        """`inputs` with the tracer's files and notes, so that results name them and no output overwrites them."""
        files, notes = dict.fromkeys((*inputs.files, *self.files)), dict.fromkeys((*inputs.notes, *self.notes))
        return replace(inputs, files=tuple(files), notes=tuple(notes))

    def _degraded(self, nside: int) -> "Tracer":
        """On the whole sky at `nside`, or at its own if that is coarser, with NaN where nothing is stored."""
        nside = min(nside, self.geometry.nside)
        if nside not in self._coarser:
            sky = Sphere(nside, np.arange(12 * nside**2), self.geometry.frame)
            regrid = Regrid(self.geometry, sky)
            mask = regrid.fraction(self.mask)
            values = np.where(mask > 0, regrid.mean(self.values, self.mask), regrid.mean(self.values))
            own = regrid.fraction(self.own_mask)
            self._coarser[nside] = replace(self, geometry=sky, values=values, mask=mask, own_mask=own, _coarser={})
        return self._coarser[nside]

    @cached_property
    def _scales(self) -> tuple[int, int]:
        stored = np.flatnonzero(np.isfinite(self.values))
        lmin, lmax = scales_with_power(self.geometry.subset(stored), self.values[stored])
        if self.filter:
            kept = self.filter.scales[self.filter.power >= MIN_FILTER * self.filter.power.max()]
            lmin, lmax = max(lmin, int(np.ceil(kept[0]))), min(lmax, int(kept[-1]))
        return lmin, lmax


def load_tracer(
    source: Source,
    mask: Source | None = None,
    *,
    column: str | None = None,
    foregrounds: str | Sequence[str] = (),
    cross_cl: str | Path | Spectrum | None = None,
    filter: str | Path | Spectrum | None = None,
    frame: str | None = None,
    **options: Any,
) -> Tracer:
    """Read a HEALPix map or its a_ℓm, from a path or an array. Its mask is its MASK or FRACAREA column, times `mask`.

    `foregrounds` are templates that may contaminate the tracer. `cross_cl` is the theory cross-spectrum of the sample
    and the tracer, and `filter` the tracer's beam or filter, by ℓ. `frame` is for a map that states none. `options`
    are those of `load` that say how files are read: `ordering`, `nside`, `pixels`, `file_frame` and the like.
    """
    reading = ReadOptions(**options)
    if frame is not None:
        reading = replace(reading, file_frame={**reading.file_frame, "*": frame})
    harmonic = _from_harmonics(source, reading)
    if harmonic and mask is None:
        raise InputError(f"{harmonic.name} holds harmonic coefficients, which have no mask. Give `tracer_mask`.")
    maps = harmonic or _read_sphere(source, "tracer", reading)
    masks = [maps] if "MASK" in maps.columns or maps.coverage else []
    masks += [] if mask is None else [_read_sphere(mask, "mask", reading)]
    shared_frame = check_compatible([maps, *masks])
    assert isinstance(maps.geometry, Sphere)
    name = maps.column(column, USUAL_COLUMNS, ("MASK", *coverage_columns(maps)), "`tracer_column`")
    values = maps.columns[name]
    fractions = [mask_coverage(each).on(maps.geometry) for each in masks]
    weight = np.prod([np.isfinite(values), *fractions], axis=0, dtype=float)
    if not weight.any():
        raise InputError(f"{maps.name}: {name} is masked or missing in every pixel.")
    values, weight, read_as = _as_field(maps.name, values, weight, fractions[0] if fractions else None)

    given = {"tracer": source, "tracer mask": mask, "cross-spectrum": cross_cl, "tracer filter": filter}
    return Tracer(
        maps.name,
        replace(maps.geometry, frame=shared_frame),
        np.where(np.isfinite(values), values, np.nan),
        weight,
        fractions[0] if fractions else weight,
        _table(cross_cl),
        _table(filter),
        tuple(ReadOptions(use_templates=foregrounds).use_templates),
        tuple(record_file(Path(each), role) for role, each in given.items() if isinstance(each, str | PathLike)),
        (f"{maps.name}: {maps.layout}; read {name} as the tracer{read_as}.",),
    )


def _read_sphere(source: Source, role: str, options: ReadOptions) -> MapSet:
    maps = read_maps(source, role, options)
    if not isinstance(maps.geometry, Sphere):
        raise InputError(f"{maps.name} is a flat image, and a tracer must be a HEALPix map.")
    return maps


def _from_harmonics(source: Source, options: ReadOptions) -> MapSet | None:
    """A file of a_ℓm, as lensing maps are published, in pixels of Nside 512."""
    if not (isinstance(source, str | PathLike) and first_bytes(Path(source)).startswith(b"SIMPLE")):
        return None
    with open_fits(Path(source)) as file:
        table = file[-1]
        if table.get_exttype() == "IMAGE_HDU" or [name.lower() for name in table.get_colnames()] != HARMONIC_COLUMNS:
            return None
        rows, header = table.read(), header_cards(table)
    import healpy as hp

    index, real, imaginary = (rows[name] for name in rows.dtype.names)
    # The index is ℓ² + ℓ + m + 1.
    ell = np.sqrt(np.maximum(index - 1, 0)).astype(int)
    order, lmax = index - 1 - ell * (ell + 1), min(int(ell.max(initial=0)), 3 * HARMONIC_NSIDE - 1)
    kept = (ell <= lmax) & (order >= 0)
    alm = np.zeros(hp.Alm.getsize(lmax), complex)
    alm[hp.Alm.getidx(lmax, ell[kept], order[kept])] = np.nan_to_num(real + 1j * imaginary)[kept]
    values = hp.alm2map(hp.almxfl(alm, pixel_window(HARMONIC_NSIDE, np.arange(lmax + 1.0))), HARMONIC_NSIDE)
    cards = {"NSIDE": HARMONIC_NSIDE, "ORDERING": "RING", "COORDSYS": header.get("COORDSYS")}
    maps = healpix_maps(str(source), None, {"ALM": values}, cards, ReadOptions(file_frame=options.file_frame))
    return replace(maps, layout=f"harmonic coefficients, made into {maps.layout}")


def _as_field(name: str, values: Array, mask: Array, coverage: Array | None) -> tuple[Array, Array, str]:
    """The values and the mask, with counts turned into a contrast, and a phrase that says so."""
    seen = values[mask > 0]
    zeros = np.mean(seen == 0)
    if is_whole(seen) and seen.min() >= 0 and seen.any():
        area = np.ones_like(mask) if coverage is None else coverage
        density = seen.sum() / area[mask > 0].sum()
        if coverage is None and zeros > MAX_CHANCE_ZEROS + 3 * np.exp(-density):
            raise InputError(f"{name} holds counts, and is 0 in {zeros:.0%} of its pixels. Give `tracer_mask`.")
        contrast = np.divide(values, density * area, out=np.full_like(values, np.nan), where=mask > 0) - 1
        return contrast, mask, ", with its counts as a density contrast"
    if zeros > MAX_CHANCE_ZEROS and seen.any():
        return values, mask * (values != 0), f", with the {zeros:.0%} of it that is exactly 0 as masked"
    return values, mask, ""


def _table(given: str | Path | Spectrum | None) -> Spectrum | None:
    return given if given is None or isinstance(given, Spectrum) else read_spectrum(given)
