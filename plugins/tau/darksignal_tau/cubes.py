"""A user's cubes, in .npy or FITS files, and what their axes mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import first_bytes, open_fits
from darksignal_tau.settings import MAX_CUBES, MAX_SLICES, Layout

NPY_MAGIC = b"\x93NUMPY"
MAX_VALUE = 1e15
# A slice whose mean is this small beside its spread has had it removed, to within half-precision rounding.
NEGLIGIBLE_MEAN = 1e-3
REDSHIFT_TOLERANCE = 0.005
SIZE_TOLERANCE = 0.01


@dataclass(frozen=True)
class CubeFiles:
    """Files of one cube (redshift, y, x) or a stack of them, all with the same layout."""

    paths: Sequence[Path]
    counts: Sequence[int]
    layout: Layout
    descending: bool
    """The files run from high redshift to low, and are turned round as they are read."""

    @property
    def names(self) -> list[str]:
        pairs = zip(self.paths, self.counts, strict=True)
        return [str(path) if count == 1 else f"{path}[{number}]" for path, count in pairs for number in range(count)]

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each cube in rising redshift, with every slice's mean removed."""
        for name, stored in zip(self.names, (cube for path in self.paths for cube in _read(path)), strict=True):
            cube = np.array(stored[::-1] if self.descending else stored, dtype=float)
            if not (np.abs(cube) < MAX_VALUE).all():
                raise InputError(f"{name} holds NaN, infinite or blank values. Masked maps are not supported.")
            mean = cube.mean(axis=(1, 2), keepdims=True)
            # Leaving a centred slice untouched lets a model recognise a cube that it was trained on.
            mean[np.abs(mean) < NEGLIGIBLE_MEAN * cube.std(axis=(1, 2), keepdims=True)] = 0
            yield (cube - mean).astype(np.float32)


def open_cubes(paths: Sequence[Path], redshifts: str | None, box_size: float | None) -> CubeFiles:
    shapes = [_shape(path) for path in paths]
    if redshifts is None or box_size is None:
        raise InputError(f"{paths[0]} does not say what its axes mean. Give --redshifts and --box-size.")
    listed = parse_redshifts(redshifts)
    for path, shape in zip(paths, shapes, strict=True):
        if len(shape) not in (3, 4) or shape[-1] != shape[-2] or shape[-3] != len(listed) or 0 in shape:
            raise InputError(
                f"{path} has shape {shape}. With {len(listed)} redshifts, a cube is ({len(listed)}, N, N) "
                f"and a stack is (cubes, {len(listed)}, N, N)."
            )
        if shape[-1] != shapes[0][-1]:
            raise InputError(f"{path} has slices {shape[-1]} pixels across, and {paths[0]} has {shapes[0][-1]}.")
    counts = [shape[0] if len(shape) == 4 else 1 for shape in shapes]
    if sum(counts) > MAX_CUBES:
        raise InputError(f"{paths[0]}: there are {sum(counts):,} cubes, and the limit is {MAX_CUBES:,}.")
    descending = listed[0] > listed[-1]
    axes = {"redshifts": listed[::-1] if descending else listed, "grid": shapes[0][-1], "box_size": box_size}
    return CubeFiles(paths, counts, Layout.checked(axes, str(paths[0])), descending)


def parse_redshifts(text: str) -> list[float]:
    """FIRST:LAST:COUNT for even steps, or every redshift with commas between."""
    try:
        if ":" not in text:
            return [float(each) for each in text.split(",")]
        first, last, count = text.split(":")
        if 2 <= int(count) <= MAX_SLICES:
            return np.linspace(float(first), float(last), int(count)).tolist()
    except ValueError:
        pass
    raise InputError(
        f"--redshifts takes FIRST:LAST:COUNT, such as 6:12:30, or a list with commas, of 2 to {MAX_SLICES} slices; "
        f"not {text[:60]!r}."
    )


def check_layout(found: Layout, trained: Layout, source: Path) -> None:
    """Refuse cubes that a network would accept and misread."""
    if found.shape != trained.shape:
        raise InputError(f"{source} has cubes of shape {found.shape}, and the model was trained on {trained.shape}.")
    for number, (own, expected) in enumerate(zip(found.redshifts, trained.redshifts, strict=True), 1):
        if abs(own - expected) > REDSHIFT_TOLERANCE:
            raise InputError(f"{source}: slice {number} is at z = {own:.3f}, and the model needs z = {expected:.3f}.")
    if abs(found.box_size / trained.box_size - 1) > SIZE_TOLERANCE:
        raise InputError(f"{source} is {found.box_size:g} Mpc/h across, and the model needs {trained.box_size:g}.")


def open_npy(path: Path) -> np.ndarray:
    first_bytes(path)
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated, or is not a .npy file of numbers ({error}).") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {array.dtype}, and cubes must be real numbers.")
    return np.asarray(array)


def _shape(path: Path) -> tuple[int, ...]:
    start = first_bytes(path)
    if start.startswith(NPY_MAGIC):
        return open_npy(path).shape
    if not start.startswith(b"SIMPLE"):
        raise InputError(f"{path} is neither a .npy file nor an uncompressed FITS file.")
    with open_fits(path) as file:
        images = [hdu for hdu in file if hdu.get_exttype() == "IMAGE_HDU" and hdu.has_data()]
        if len(images) != 1:
            raise InputError(f"{path} holds {len(images)} images, and one is expected.")
        if "BLANK" in images[0].read_header():
            raise InputError(f"{path} declares BLANK pixels. Masked maps are not supported.")
        return tuple(int(side) for side in images[0].get_dims())


def _read(path: Path) -> Iterator[np.ndarray]:
    if first_bytes(path).startswith(NPY_MAGIC):
        array = open_npy(path)
        yield from array if array.ndim == 4 else [array]
        return
    with open_fits(path) as file:
        image = next(hdu for hdu in file if hdu.get_exttype() == "IMAGE_HDU" and hdu.has_data())
        sides = image.get_dims()
        if len(sides) == 3:
            yield image.read()
        else:
            yield from (image[number : number + 1, :, :, :][0] for number in range(sides[0]))
