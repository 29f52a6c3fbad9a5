"""The equatorial, Galactic and ecliptic frames: choosing one, and rotating between them."""

from collections.abc import Mapping

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.layouts.healpix import FRAME_NAMES
from darksignal_cli.io.regrid import Regrid, matching_rows, resized, sub_pixels

_OBLIQUITY = np.radians(23.4392911)
# The rows are each frame's axes in ICRS. The Galactic ones are the Hipparcos catalogue's.
_AXES = {
    "C": np.eye(3),
    "G": np.array(
        [
            [-0.0548755604, -0.8734370902, -0.4838350155],
            [0.4941094279, -0.4448296300, 0.7469822445],
            [-0.8676661490, -0.1980763734, 0.4559837762],
        ]
    ),
    "E": np.array(
        [[1, 0, 0], [0, np.cos(_OBLIQUITY), np.sin(_OBLIQUITY)], [0, -np.sin(_OBLIQUITY), np.cos(_OBLIQUITY)]]
    ),
}
SAMPLES_A_SIDE = 4


def shared_frame(frames: Mapping[str, str | None]) -> str | None:
    """The frame to work in, from each file's: the only one stated, else the first of equatorial and Galactic.

    A file that states no frame is in that of the others, so they must then have only one.
    """
    stated = {frame: name for name, frame in frames.items() if frame}
    if len(stated) > 1 and (silent := [name for name, frame in frames.items() if frame is None]):
        found = ", and ".join(f"{name} is {FRAME_NAMES[frame]}" for frame, name in stated.items())
        raise InputError(
            f"The inputs are in different frames ({found}), and {silent[0]} states none. "
            "Give it with `file_frame=FILE=equatorial|galactic|ecliptic`."
        )
    return next((frame for frame in _AXES if frame in stated), None)


def rotated(vectors: Array, source: str | None, target: str | None) -> Array:
    if source is None or target is None or source == target:
        return vectors
    return vectors @ (_AXES[source] @ _AXES[target].T)


def unit_vectors(ra: Array, dec: Array) -> Array:
    # A longitude within rounding of 360° falls off the end of a HEALPix ring.
    longitude, latitude = np.radians(np.where(np.abs((ra + 180) % 360 - 180) < 1e-10, 0, ra)), np.radians(dec)
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])


class Rotation:
    """Averages a map in another frame over 16 points in each target pixel."""

    def __init__(self, source: Sphere, target: Sphere) -> None:
        # No finer than the points can follow, so that every source pixel counts.
        between = resized(source, min(source.nside, 2 * target.nside))
        self.degrade, self.size = Regrid(source, between), len(target.pixels)
        nside = SAMPLES_A_SIDE * target.nside
        points = rotated(healpix_base(nside).pix2vec(sub_pixels(target, nside).ravel()), target.frame, source.frame)
        found, self.source_rows = matching_rows(healpix_base(between.nside).vec2pix(points), between.pixels)
        self.target_rows = found // SAMPLES_A_SIDE**2

    def mean(self, values: Array, coverage: Array | None = None) -> Array:
        observed = np.isfinite(values) * (1.0 if coverage is None else coverage)
        with np.errstate(invalid="ignore"):
            total, weight = (
                np.bincount(self.target_rows, self.degrade.total(each)[self.source_rows], self.size)
                for each in (values * observed, observed)
            )
            return total / weight
