"""Choosing the template columns, bringing them onto one grid, and dropping those that add nothing."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from os import PathLike

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import Coverage, coverage_columns, stated_coverage
from darksignal_cli.io.frames import Rotation
from darksignal_cli.io.layouts.healpix import FRAME_NAMES
from darksignal_cli.io.layouts.pixweight import TRACER
from darksignal_cli.io.load.data import DATA_COLUMNS
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.weights import KIND_BY_COLUMN
from darksignal_cli.io.maps import MAX_TEMPLATES, Grid, MapSet, Source
from darksignal_cli.io.regrid import Regrid, check_same_grid, same_pixels
from darksignal_cli.io.sources import file_label
from darksignal_cli.io.world import TEMPLATE_PREFIX, is_world

NEVER_TEMPLATES = (*DATA_COLUMNS, *KIND_BY_COLUMN, "MASK")
ONLY_IF_NAMED = ("RA", "DEC", "REGION", "PHOTSYS")
# Names that a writer gives when the user gave none; the file's name says more.
UNNAMED = re.compile(r"(T|TEMPERATURE|IMAGE|VALUE|SIGNAL|I_STOKES|ARR_0)(?P<layer>_\d+)?")
SAME_MAP = 1 - 1e-10


@dataclass
class TemplateFiles:
    """The template files, read one at a time, and the columns that the user's choice leaves in each."""

    reader: Reader
    sources: list[Source]
    taken: dict[str, list[str]] = field(default_factory=dict)
    """By file, the columns that serve as data, weights or regions."""
    _offered: dict[str, None] = field(default_factory=dict)
    _left_out: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.sources:
            raise InputError("No templates were given. Pass them with `templates=FILE`.")
        options = self.reader.options
        self._offered = dict.fromkeys(label for label in map(_label, self.sources) if label)
        self.sources = [each for each in self.sources if not _matches(_label(each), options.exclude_templates)]
        if not options.use_templates:
            _check_count(len(self.sources))

    def __iter__(self) -> Iterator[tuple[MapSet, dict[str, Array]]]:
        count = 0
        for source in self.sources:
            maps = self.reader.read(source, "template")
            if columns := self._chosen(maps, _label(source)):
                count += len(columns)
                _check_count(count)
                yield maps, columns
        self._check_names()
        if count == 0:
            raise InputError("`use_templates` and `exclude_templates` leave no template.")

    def maps(self) -> Iterator[MapSet]:
        return (maps for maps, _ in self)

    def notes(self) -> list[str]:
        return [f"{name}: did not use {', '.join(left)} as templates." for name, left in self._left_out.items() if left]

    def _chosen(self, maps: MapSet, label: str) -> dict[str, Array]:
        options = self.reader.options
        taken = [*self.taken.get(maps.name, []), *options.bin_columns, options.region_column]
        columns = template_columns(maps, taken, options.use_templates)
        self._offered |= dict.fromkeys(columns)
        if options.use_templates and not _matches(label, options.use_templates):
            columns = {k: v for k, v in columns.items() if _matches(k, options.use_templates)}
        columns = {k: v for k, v in columns.items() if not _matches(k, options.exclude_templates)}
        if not is_world(maps):
            used = {id(values) for values in columns.values()}
            unlisted = (*taken, *coverage_columns(maps), maps.coverage)
            self._left_out[maps.name] = [k for k, v in maps.columns.items() if id(v) not in used and k not in unlisted]
        return columns

    def _check_names(self) -> None:
        for option in ("use_templates", "exclude_templates"):
            for pattern in getattr(self.reader.options, option):
                if not any(_matches(name, [pattern]) for name in self._offered):
                    nearest = "".join(difflib.get_close_matches(pattern, self._offered, 1, cutoff=0))
                    raise InputError(
                        f"--{option.replace('_', '-')}: no template is named {pattern}. The nearest is {nearest}."
                    )


def template_columns(maps: MapSet, taken: Sequence[str] = (), named: Sequence[str] = ()) -> dict[str, Array]:
    """A file's templates by name. `taken` are its columns that serve another end, and `named` the user's choice."""
    if is_world(maps):
        return {k.removeprefix(TEMPLATE_PREFIX): v for k, v in maps.columns.items() if k.startswith(TEMPLATE_PREFIX)}
    tracers = [name for name in maps.columns if name in maps.tracers or TRACER.fullmatch(name)]
    if asked := [name for name in tracers if name in named]:
        raise InputError(f"{maps.name}: {asked[0]} is a tracer. As a template it would erase the signal.")
    withheld = [name for name in (*maps.withheld, *ONLY_IF_NAMED) if name not in named]
    barred = (*NEVER_TEMPLATES, *coverage_columns(maps), maps.coverage, *taken, *tracers, *withheld)
    columns = {k: v for k, v in maps.columns.items() if k not in barred}
    if not columns:
        advice = " Give a coverage map with `mask`." if maps.coverage else ""
        raise InputError(f"{maps.name} holds no templates: its columns are {', '.join(maps.columns)}." + advice)
    unnamed = [match for name in columns if (match := UNNAMED.fullmatch(name))]
    if len(unnamed) == len(columns) == len({match["layer"] for match in unnamed}):
        return {file_label(maps.name) + (match["layer"] or ""): columns[match[0]] for match in unnamed}
    return columns


@dataclass
class TemplateStack:
    """Templates on the working grid under unique names. `coverages` weight the mean of a finer one."""

    anchor: MapSet
    geometry: Grid
    coverages: Sequence[Coverage]
    columns: dict[str, Array] = field(default_factory=dict)
    complete: dict[str, Flags] = field(default_factory=dict)
    frames: dict[str, str | None] = field(default_factory=dict)
    _last: tuple[Grid, Regrid] | None = None

    def add(self, maps: MapSet, columns: dict[str, Array]) -> None:
        check_same_grid(self.anchor, maps)
        self.frames[maps.name] = maps.frame
        source, target, own = maps.geometry, self.geometry, stated_coverage(maps)
        regrid: Regrid | Rotation
        if isinstance(source, Sphere) and isinstance(target, Sphere) and len({source.frame, target.frame} - {None}) > 1:
            regrid, coverage = Rotation(source, target), own.fraction if own else None
        else:
            # A survey's many template files usually share their pixels.
            if self._last is None or not same_pixels(self._last[0], source):
                self._last = source, Regrid(source, target)
            regrid = self._last[1]
            coverage = self._coverage(source, own) if regrid.children > 1 else None
        if len(regrid.target_rows) == 0:
            raise InputError(f"{maps.name} has no pixel in common with the other maps: the footprints do not overlap.")
        for name, values in columns.items():
            regridded = regrid.mean(values, coverage)
            if not np.isfinite(regridded).any():
                raise InputError(f"{maps.name}: the template {name} is NaN or missing all over the footprint.")
            unique = name
            while unique in self.columns:
                unique += f"_{len(self.columns) + 1}"
            self.columns[unique] = regridded
            self.complete[maps.name] = np.isfinite(regridded) & self.complete.get(maps.name, True)

    def shared_frame(self, others: Sequence[MapSet]) -> str | None:
        """A file that states no frame is in that of the others, so they must then have only one."""
        frames = {each.name: each.frame for each in others} | self.frames
        stated = {frame: name for name, frame in frames.items() if frame}
        if len(stated) > 1 and (silent := [name for name, frame in frames.items() if frame is None]):
            found = ", and ".join(f"{name} is {FRAME_NAMES[frame]}" for frame, name in stated.items())
            raise InputError(
                f"The maps are in different frames ({found}), and {silent[0]} states none. "
                "Give it with `file_frame=FILE=equatorial|galactic|ecliptic`."
            )
        return next(iter(stated), None)

    def _coverage(self, source: Grid, own: Coverage | None) -> Array:
        finest, *rest = sorted(self.coverages, key=lambda each: -getattr(each.geometry, "nside", 0))
        coverage = (own or finest).on(source)
        for other in (finest, *rest) if own else rest:
            coverage = coverage * (other.on(source) > 0)
        return coverage


def _label(source: Source) -> str:
    return file_label(source) if isinstance(source, str | PathLike) else ""


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return bool(name) and any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _check_count(count: int) -> None:
    if count > MAX_TEMPLATES:
        raise InputError(f"There are {count} templates or more; the limit is {MAX_TEMPLATES}. See `use_templates`.")


def informative_templates(templates: dict[str, Array], sources: str) -> tuple[Array, tuple[str, ...], list[str]]:
    """The templates as a matrix without constant or duplicate columns, their names, and notes on the rest."""
    # The bound is float32 rounding of a constant.
    varying = [name for name, values in templates.items() if np.ptp(values) > 2e-7 * np.abs(values).max()]
    notes = [f"Left out the template {name}: it is constant." for name in templates if name not in varying]
    if not varying:
        raise InputError(f"{sources}: every template is constant over the footprint.")
    correlation = np.abs(np.atleast_2d(np.corrcoef([templates[name] for name in varying])))
    kept = []
    for column, name in enumerate(varying):
        if len(twins := np.flatnonzero(correlation[column, :column] > SAME_MAP)):
            notes.append(f"Left out the template {name}: it duplicates {varying[twins[0]]}.")
        else:
            kept.append(name)
    return np.column_stack([templates[name] for name in kept]), tuple(kept), notes


def check_data_is_no_template(footprint_templates: Array, names: Sequence[str], data: Array, source: str) -> None:
    for name, template in zip(names, footprint_templates.T, strict=True):
        if abs(np.corrcoef(template, data)[0, 1]) > 1 - 1e-6:
            raise InputError(f"The template {name} is the data of {source} again. Regressing on it erases everything.")
