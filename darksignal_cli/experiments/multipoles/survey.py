"""A survey in three dimensions: its volumes, and the maps of each region and bin to which they project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.experiments.multipoles.galaxies import Galaxies
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.grading.regions import split
from darksignal_cli.io.frames import rotated
from darksignal_cli.io.regrid import matching_rows
from darksignal_cli.methods.method import Method
from darksignal_cli.theory.cosmology import Cosmology
from darksignal_cli.volume.selection import Objects, Volume

RADIAL_NODES = 1024
# n(r) is smoothed by a Gaussian of this s.d., so that the data's own radial modes do not enter the mocks.
RADIAL_SMOOTHING = 40.0
# A few stray redshifts at either end would only enlarge the box.
STRAY_SHARE = 0.001
MIN_DEPTH = 50.0
# The caps are measured apart if the Galactic plane, |b| < 5°, is empty and the smaller has this share of the area.
PLANE = np.sin(np.radians(5))
MIN_CAP_SHARE = 0.02
# Your mocks may differ from the data's coverage by this factor in a large patch, beyond their shot noise.
MOCK_PATCHES = 30
MOCK_COVERAGE_FACTOR = 1.5


@dataclass(frozen=True, eq=False)
class Part:
    """One region of one redshift bin, which a method fits on its own. `rows` are its pixels in the whole footprint."""

    bin: int
    rows: Index
    footprint: Footprint


@dataclass(frozen=True, eq=False)
class SpectroscopicSurvey:
    geometry: Sphere
    parts: tuple[Part, ...]
    caps: tuple[Index, ...]
    """The rows of each volume's pixels."""
    volumes: tuple[Volume, ...]
    bin_edges: Array
    """The distances that bound the redshift bins."""
    redshifts: Array
    """At each of a volume's `distances`."""

    @classmethod
    def of(
        cls, bins: Sequence[Inputs], galaxies: Galaxies, zbins: Sequence[float], cosmology: Cosmology, fkp_power: float
    ) -> Self:
        """On the pixels that every bin has. The density is the one whose Poisson noise is the data's shot noise."""
        geometry, coverage = _shared_coverage(bins)
        parts, regions, expected = [], np.zeros(len(coverage), int), np.zeros(len(coverage))
        for number, inputs in enumerate(bins):
            for region, each in enumerate(split(inputs).values()):
                own, rows = matching_rows(each.footprint.geometry.pixels, geometry.pixels)
                footprint = replace(each.footprint.subset(own), coverage=coverage[rows], noise_scale=None)
                parts.append(Part(number, rows, footprint))
                assert each.noise is not None
                expected[rows] += (
                    coverage[rows] * each.footprint.precision.sum() / each.footprint.coverage.sum() / each.noise
                )
                regions[rows] = region
        inside = galaxies.subset(_rows(geometry, galaxies)[0])
        redshifts, distances = _radial_axis(inside.redshifts, cosmology)
        edges = np.interp(zbins, redshifts, distances) if zbins else distances[[0, -1]]
        if np.any(np.diff(edges) <= 0):
            raise InputError("A bin of `zbins` holds almost none of the objects. Merge it, or leave it out.")
        angular = expected * coverage.sum() / expected.sum()
        density = _density(distances, _radial_counts(inside, redshifts))
        density *= expected.sum() / (coverage.sum() * geometry.pixel_area)
        caps = _caps(geometry, coverage)
        labels = [np.unique(regions[rows], return_inverse=True)[1] for rows in caps]
        volumes = tuple(
            Volume(geometry.subset(rows), angular[rows], each, distances, density, fkp_power)
            for rows, each in zip(caps, labels, strict=True)
        )
        return cls(geometry, tuple(parts), caps, volumes, edges, redshifts)

    def like(self, mocks: Iterable[tuple[str, Galaxies]]) -> Self:
        """With the mean n(z) of these named mocks, each of which must follow the survey's coverage."""
        first, counts, effective = self.volumes[0], np.zeros(RADIAL_NODES), []
        angular, patches = self._joined([each.angular for each in self.volumes]), self.geometry.blocks(MOCK_PATCHES)
        for name, mock in mocks:
            found, rows = _rows(self.geometry, mock)
            seen = np.bincount(patches[rows], mock.weights[found], patches.max() + 1)
            area = np.bincount(patches, angular)
            expected = area * max(seen.sum(), 1) / area.sum()
            allowed = np.log(MOCK_COVERAGE_FACTOR) + 5 * expected**-0.5
            if not len(found) or np.any(
                (np.abs(np.log((seen + 1) / (expected + 1))) > allowed) & (area > area.max() / 4)
            ):
                raise InputError(
                    f"The mock {name} does not follow the data's footprint: it is far from even across it."
                )
            counts += _radial_counts(mock.subset(found), self.redshifts)
            effective.append(mock.weights[found].sum() ** 2 / np.sum(mock.weights[found] ** 2))
        density = _density(first.distances, counts) if counts.any() else counts
        profile = first.density * first.distances**2
        if np.average(density == 0, weights=profile) > 0.01:
            raise InputError("Your mocks do not span the data's redshifts. Choose the range they share with `zbins`.")
        density *= np.mean(effective) / (angular.sum() * self.geometry.pixel_area)
        return replace(self, volumes=tuple(replace(volume, density=density) for volume in self.volumes))

    @property
    def effective_redshift(self) -> float:
        """The mean over pairs, with weights n̄² w²."""
        volume = self.volumes[0]
        return float(
            np.average(self.redshifts, weights=(volume.weighted_density(volume.distances) * volume.distances) ** 2)
        )

    @property
    def area(self) -> float:
        """In steradians."""
        return float(sum(volume.angular.sum() for volume in self.volumes) * self.geometry.pixel_area)

    def place(self, galaxies: Galaxies) -> list[Objects]:
        """Those that lie in each volume."""
        galaxies = galaxies.subset(
            (galaxies.redshifts >= self.redshifts[0]) & (galaxies.redshifts <= self.redshifts[-1])
        )
        placed = []
        for volume in self.volumes:
            found, rows = _rows(volume.geometry, galaxies)
            distances = np.interp(galaxies.redshifts[found], self.redshifts, volume.distances)
            positions = (galaxies.directions[found] * distances[:, None]).astype("f4")
            placed.append(Objects(positions, rows, galaxies.weights[found]))
        return placed

    def project(self, samples: Sequence[Objects], weights: Sequence[Array]) -> Array:
        """The sum of the objects' weights, with axes (redshift bin, pixel)."""
        shape = len(self.bin_edges) - 1, len(self.geometry.pixels)
        slots = np.concatenate(self._slots(samples))
        return np.bincount(slots, np.concatenate(weights), shape[0] * shape[1]).reshape(shape).astype(float)

    def on_objects(self, maps: Array, samples: Sequence[Objects]) -> list[Array]:
        """Each object's value in `maps`, which have axes (redshift bin, pixel)."""
        return [maps.ravel()[slots] for slots in self._slots(samples)]

    def fit_weights(self, method: Method, counts: Array, ideal: Array, seed: int) -> Array:
        """The method's weights for `counts`. Both have axes (redshift bin, pixel).

        They keep each part's total at that of the `ideal` counts, as an analysis takes n(z) from its weighted data.
        """
        weights = np.ones(counts.shape)
        for part in self.parts:
            own = counts[part.bin, part.rows]
            if not own.any():
                raise InputError("A mock has no objects in one region and bin. Use fewer `zbins` or `regions`.")
            survey = Survey.from_counts(part.footprint, own, poisson=bool(np.all(own % 1 == 0)))
            fitted = method.correct(survey, seed).weights
            assert fitted is not None
            weights[part.bin, part.rows] = fitted * (ideal[part.bin, part.rows].sum() / np.sum(own * fitted))
        return weights

    def maps(self, values: Iterable[tuple[Inputs, Array]]) -> Array:
        """From the inputs of each part and a map on their footprint, to axes (redshift bin, pixel)."""
        maps = np.zeros((len(self.bin_edges) - 1, len(self.geometry.pixels)))
        for part, (inputs, each) in zip(self.parts, values, strict=True):
            maps[part.bin, part.rows] = each[np.isin(inputs.footprint.geometry.pixels, self.geometry.pixels)]
        return maps

    def _slots(self, samples: Sequence[Objects]) -> list[Index]:
        return [
            np.searchsorted(self.bin_edges[1:-1], objects.distances) * len(self.geometry.pixels) + rows[objects.rows]
            for rows, objects in zip(self.caps, samples, strict=True)
        ]

    def _joined(self, pieces: Sequence[Array]) -> Array:
        return np.concatenate(pieces)[np.argsort(np.concatenate(self.caps))]


def _rows(geometry: Sphere, galaxies: Galaxies) -> tuple[Index, Index]:
    """The galaxies that lie in `geometry`, and their rows in it."""
    return matching_rows(healpix_base(geometry.nside).vec2pix(galaxies.directions), geometry.pixels)


def _shared_coverage(bins: Sequence[Inputs]) -> tuple[Sphere, Array]:
    """Randoms that were cut to each bin give each a slightly different footprint."""
    footprints, first = [inputs.footprint for inputs in bins], bins[0].footprint.geometry
    assert isinstance(first, Sphere)
    pixels, seen = np.unique(np.concatenate([each.geometry.pixels for each in footprints]), return_counts=True)
    pixels = pixels[seen == len(bins)]
    coverages = [each.coverage[np.isin(each.geometry.pixels, pixels)] for each in footprints]
    return replace(first, pixels=pixels), np.average(
        coverages, axis=0, weights=[1 / (each.noise or 1) for each in bins]
    )


def _radial_axis(redshifts: Array, cosmology: Cosmology) -> tuple[Array, Array]:
    """Evenly spaced distances across the sample, and their redshifts."""
    lowest, highest = np.quantile(redshifts, [STRAY_SHARE, 1 - STRAY_SHARE])
    table = np.linspace(lowest, highest, RADIAL_NODES)
    far = cosmology.distance(table) * cosmology.h
    if far[-1] - far[0] < MIN_DEPTH:
        raise InputError(
            f"P(k) needs a range of redshifts, and those from {table[0]:.4g} to {table[-1]:.4g} span under "
            f"{MIN_DEPTH:g} Mpc/h."
        )
    distances = np.linspace(far[0], far[-1], RADIAL_NODES)
    return np.interp(distances, far, table), distances


def _radial_counts(galaxies: Galaxies, redshifts: Array) -> Array:
    nodes = np.interp(galaxies.redshifts, redshifts, np.linspace(0, 1, RADIAL_NODES), -1, -1)
    return np.histogram(nodes, RADIAL_NODES, (0, 1), weights=galaxies.weights)[0]


def _density(distances: Array, counts: Array) -> Array:
    """A smooth n(r), with ∫ n r² dr = 1."""
    width = RADIAL_SMOOTHING / (distances[1] - distances[0])
    density = gaussian_filter1d(counts, width) / gaussian_filter1d(distances**2, width)
    return density / np.trapezoid(density * distances**2, distances)


def _caps(geometry: Sphere, coverage: Array) -> tuple[Index, ...]:
    height = rotated(geometry.positions, geometry.frame, "G")[:, 2]
    north, plane = (np.average(inside, weights=coverage) for inside in (height > 0, np.abs(height) < PLANE))
    if plane > 0.001 or min(north, 1 - north) < MIN_CAP_SHARE:
        return (np.arange(len(coverage)),)
    return np.flatnonzero(height > 0), np.flatnonzero(height <= 0)
