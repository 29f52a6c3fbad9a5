"""A step in density across a line on the sky, told apart from a dipole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.diagnosis.chance import Chance
from darksignal_cli.io.frames import rotated
from darksignal_cli.io.load.regions import DESI_NORTH

LATITUDES = {"G": "Galactic latitude", "C": "declination", "E": "ecliptic latitude", None: "latitude"}
# Four lines are named in advance, and the rest are picked from hundreds. A step costs much of the dipole to mend,
# so the limits leave room for real skies, whose large scales are less Gaussian than these errors assume.
NAMED_SIGMAS = 3.5
SEARCHED_SIGMAS = 5.0
SEARCH_DEGREES = 0.25
# A named line is preferred to a searched one that explains the map hardly better.
NAMED_PREFERENCE = 1.25
# A smaller side is no region to fit apart.
MIN_SIDE = 0.05
# Where templates and a dipole reproduce all but this share of a step's variance, nothing is left to test.
MIN_UNTRACED = 0.01
LARGE_SCALES = 10


@dataclass(frozen=True)
class Step:
    where: str
    size: float
    """The density contrast on the side named, less that on the other."""
    error: float
    significant: bool
    regions: str | None
    """The value of the option `regions` that divides the sky there, if there is one."""
    above: Mapping[str | None, float] = field(metadata=NOT_IN_JSON)
    """The latitude that the side named lies above, in each frame that bounds it."""

    def side_of(self, geometry: Any) -> Flags:
        return _side({frame: _latitudes(geometry, frame) for frame in self.above}, self.above)

    def phrase(self) -> str:
        return f"a step of {self.size:+.1%} in {self.where}"


def find_steps(footprint: Footprint, contrast: Array, chance: Chance) -> tuple[Step, ...]:
    """Fit δ = m + T·a + D·n + A·s by least squares, for each side s in turn. The step that explains most is first.

    The dipole D is free, so a real one is not taken for a step. The error on A is that of chance, raised by any power
    that the map still has at ℓ < 10 beyond the model's: a step must stand out from the map's own large scales.
    Only the first can be `significant`, since one step mimics those near it.
    """
    geometry = footprint.geometry
    if not isinstance(geometry, Sphere):
        return ()
    span = footprint.span
    # With the dipole made orthogonal to the templates, the two are fitted apart, and the templates need no copy.
    dipole = Span.of(np.column_stack([axis - span.project(axis) for axis in geometry.positions.T]), footprint.coverage)

    def unfitted(values: Array) -> Array:
        return span.centre(values) - span.project(values) - dipole.project(values)

    residual = unfitted(contrast)
    found = []
    latitudes = {frame: _latitudes(geometry, frame) for frame in (("G", "C", "E") if geometry.frame else (None,))}
    for where, regions, above, named in _candidates(latitudes, (span, dipole), residual):
        side = _side(latitudes, above)
        untraced = unfitted(1.0 * side)
        share, variance = span.coverage @ side, span.variance(untraced)
        if min(share, 1 - share) < MIN_SIDE or variance < MIN_UNTRACED * share * (1 - share):
            continue
        lever = span.coverage * untraced / variance
        size = float(lever @ residual)
        excess = chance.band_excess(residual - size * untraced, footprint.coverage, LARGE_SCALES)
        error = float(np.sqrt(chance.covariance([lever])[0, 0] * max(excess, 1)))
        significant = abs(size) > error * (NAMED_SIGMAS if named else SEARCHED_SIGMAS)
        if named or abs(size) > error * NAMED_SIGMAS:
            explained = size**2 * variance * (NAMED_PREFERENCE if named else 1)
            found.append((Step(where, size, error, significant, regions, above), explained, named))
    found.sort(key=lambda each: (each[0].significant, each[1]), reverse=True)
    rest = (replace(step, significant=False) for step, _, named in found[1:] if named)
    return (found[0][0], *rest) if found else ()


def _latitudes(geometry: Sphere, frame: str | None) -> Array:
    return np.degrees(np.arcsin(rotated(geometry.positions, geometry.frame, frame)[:, 2].clip(-1, 1)))


def _side(latitudes: Mapping[str | None, Array], above: Mapping[str | None, float]) -> Flags:
    return np.all([latitudes[frame] > cut for frame, cut in above.items()], axis=0)


def _candidates(
    latitudes: Mapping[str | None, Array], spans: Sequence[Span], residual: Array
) -> Iterator[tuple[str, str | None, dict[str | None, float], bool]]:
    """Each line's description, its value of `regions`, its latitudes, and whether it was named in advance."""
    if "G" in latitudes:
        yield "the northern Galactic cap", "caps", {"G": 0}, True
        yield "DESI's northern imaging", "desi", {"G": 0, "C": DESI_NORTH}, True
    for frame, latitude in latitudes.items():
        if frame != "G":
            yield f"the sky above {LATITUDES[frame]} 0°", None, {frame: 0}, True
        cut = _best_cut(latitude, spans, residual)
        yield f"the sky above {LATITUDES[frame]} {cut:g}°", None, {frame: cut}, False


def _best_cut(latitude: Array, spans: Sequence[Span], residual: Array) -> float:
    """The latitude of the step that explains most: (Σ W·s·r)² over the variance of s outside the spans."""
    strips, count = np.ceil((latitude + 90) / SEARCH_DEGREES).astype(int), int(180 / SEARCH_DEGREES) + 1
    share, overlap, *traced = (
        np.cumsum(np.bincount(strips, spans[0].coverage * each, count))
        for each in (np.ones(len(strips)), residual, *(column for span in spans for column in span.basis.T))
    )
    variance = share * (1 - share) - np.sum(np.square(traced), axis=0)
    usable = (np.minimum(share, 1 - share) >= MIN_SIDE) & (variance > MIN_UNTRACED * share * (1 - share))
    return int(np.argmax(usable * overlap**2 / np.where(usable, variance, 1))) * SEARCH_DEGREES - 90
