"""Which files, and which of their columns, are templates."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import coverage_columns
from darksignal_cli.io.layouts.columns import DEPTH, NEVER_TEMPLATES, ONLY_IF_NAMED, SIGNAL, TRACER
from darksignal_cli.io.layouts.read import is_own_output
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.regions import in_desi_north
from darksignal_cli.io.maps import MAX_TEMPLATES, MapSet, Source
from darksignal_cli.io.regrid import Regrid, grid_nside
from darksignal_cli.io.sources import expand, file_label, listed
from darksignal_cli.io.world import TEMPLATE_PREFIX, is_world

# Names that a writer gives when the user gave none; the file's name says more.
UNNAMED = re.compile(r"(T|TEMPERATURE|IMAGE|VALUE|SIGNAL|I_STOKES|ARR_0)(?P<layer>_\d+)?")
# Two imaging regions share only the pixels on their border.
MAX_BORDER_SHARE = 0.5

TemplateFile = tuple[MapSet, dict[str, Array]]


class Outline(NamedTuple):
    """What is remembered of a file that is too large to keep."""

    nside: int
    frame: str | None
    has_coverage: bool
    columns: tuple[str, ...]


@dataclass
class TemplateFiles:
    """The template files, read one at a time in order of name, and the columns that the user's choice leaves."""

    reader: Reader
    given: Source | Sequence[Source] | None
    taken: dict[str, list[str]] = field(default_factory=dict)
    """By file, the columns that serve as data, weights, mask or regions."""
    _offered: dict[str, None] = field(default_factory=dict)
    _notes: dict[str, str] = field(default_factory=dict)
    _outlines: dict[str, Outline] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sources, options = expand(self.given), self.reader.options
        if not sources:
            raise InputError("No templates were given. Pass them with `templates=FILE`.")
        self._named = {Path(each).resolve() for each in listed(self.given) if isinstance(each, str | PathLike)}
        self._offered = dict.fromkeys(label for label in map(_label, sources) if label)
        self._sources = [each for each in sources if not _matches(_label(each), options.exclude_templates)]
        if not options.use_templates:
            _check_count(len(self._sources))

    def __iter__(self) -> Iterator[TemplateFile]:
        count, outlines = 0, {}
        for maps, columns in self._files():
            count += len(columns)
            _check_count(count)
            outlines[maps.name] = Outline(grid_nside(maps.geometry), maps.frame, bool(maps.coverage), (*maps.columns,))
            yield maps, columns
        self._check_names()
        if count == 0:
            raise InputError(" ".join(["The files and the choices among them leave no template.", *self.notes()]))
        self._outlines = outlines
        has_depths = any(DEPTH.fullmatch(name) for each in outlines.values() for name in each.columns)
        if self.reader.options.depth_magnitudes and not has_depths:
            raise InputError("`depth_magnitudes` converts the templates PSFDEPTH_* and GALDEPTH_*, and there are none.")

    def take(self, maps: MapSet, column: str) -> None:
        self.taken.setdefault(_identity(maps), []).append(column)

    def grids(self) -> dict[str, tuple[int, str | None]]:
        """The Nside and the frame of each file."""
        return {name: (each.nside, each.frame) for name, each in self._outlined().items()}

    def with_coverage(self) -> Iterator[MapSet]:
        if any(each.has_coverage for each in self._outlined().values()):
            yield from (maps for maps, _ in self if maps.coverage)

    def with_column(self, column: str) -> Iterator[MapSet]:
        if any(column in each.columns for each in self._outlined().values()):
            yield from (maps for maps, _ in self if column in maps.columns)

    def notes(self) -> list[str]:
        return list(self._notes.values())

    def _outlined(self) -> dict[str, Outline]:
        if not self._outlines:
            for _ in self:
                pass
        return self._outlines

    def _files(self) -> Iterator[TemplateFile]:
        regions: dict[tuple[object, ...], list[MapSet]] = {}
        for source in self._sources:
            found = self._was_found(source)
            if found and Path(str(source)).resolve() in self.reader.catalogues:
                continue
            if self._is_own_output(source):
                continue
            maps = self.reader.read(source, "template")
            if not (columns := self._chosen(maps, _label(source), found)):
                continue
            if maps.is_one_region and isinstance(maps.geometry, Sphere) and columns.keys() <= maps.columns.keys():
                regions.setdefault((maps.geometry.nside, maps.frame, maps.coverage, *sorted(columns)), []).append(maps)
            else:
                yield maps, columns
        for (_, _, _, *names), parts in regions.items():
            for maps in _joined_regions(parts):
                yield maps, {name: values for name, values in maps.columns.items() if name in names}

    def _was_found(self, source: Source) -> bool:
        """Whether a folder or a glob brought it in, and the user did not name it."""
        return isinstance(source, Path) and source.resolve() not in self._named

    def _is_own_output(self, source: Source) -> bool:
        """Weights and corrected maps follow the galaxies, so as templates they would erase the signal."""
        if not isinstance(source, Path) or not is_own_output(header := self.reader.header(source)):
            return False
        if header.get("DSKIND") == "world" and (len(self._sources) == 1 or not self._was_found(source)):
            return False
        if not self._was_found(source):
            raise InputError(f"{source} is an output of DarkSignal. As a template it would erase the signal.")
        self._notes[str(source)] = f"{source}: not used, since it is an output of DarkSignal."
        return True

    def _chosen(self, maps: MapSet, label: str, found: bool) -> dict[str, Array]:
        options = self.reader.options
        taken = [*self.taken.get(_identity(maps), []), *options.bin_columns, options.region_column]
        # A key of the user's own dict names its array.
        named = options.use_templates if label else (*options.use_templates, *filter(SIGNAL.fullmatch, maps.columns))
        columns = template_columns(maps, taken, named, may_be_empty=found)
        self._offered |= dict.fromkeys(columns)
        if options.use_templates and not _matches(label, options.use_templates):
            columns = {k: v for k, v in columns.items() if _matches(k, options.use_templates)}
        columns = {k: v for k, v in columns.items() if not _matches(k, options.exclude_templates)}
        used, unlisted = {id(values) for values in columns.values()}, (*taken, *coverage_columns(maps), maps.coverage)
        left = [k for k, v in maps.columns.items() if id(v) not in used and k not in unlisted]
        self._offered |= {name: None for name in left if _matches(name, options.exclude_templates)}
        self._notes.pop(maps.name, None)
        if left and not is_world(maps):
            self._notes[maps.name] = f"{maps.name}: did not use {', '.join(left)} as templates."
        return columns

    def _check_names(self) -> None:
        for option in ("use_templates", "exclude_templates"):
            for pattern in getattr(self.reader.options, option):
                if not any(_matches(name, [pattern]) for name in self._offered):
                    nearest = "".join(difflib.get_close_matches(pattern, self._offered, 1, cutoff=0))
                    raise InputError(f"`{option}`: no template is named {pattern}. The nearest is {nearest}.")


def template_columns(
    maps: MapSet, taken: Sequence[str] = (), named: Sequence[str] = (), may_be_empty: bool = False
) -> dict[str, Array]:
    """A file's templates by name. `taken` are its columns that serve another end, and `named` the user's choice."""
    if is_world(maps):
        return {k.removeprefix(TEMPLATE_PREFIX): v for k, v in maps.columns.items() if k.startswith(TEMPLATE_PREFIX)}
    tracers = [name for name in maps.columns if name in maps.tracers or TRACER.fullmatch(name)]
    if asked := [name for name in tracers if name in named]:
        raise InputError(f"{maps.name}: {asked[0]} is a tracer. As a template it would erase the signal.")
    barred = (*NEVER_TEMPLATES, *coverage_columns(maps), maps.coverage, *taken, *tracers)
    columns = {k: v for k, v in maps.columns.items() if k not in barred}
    unnamed = [match for name in columns if (match := UNNAMED.fullmatch(name))]
    if len(unnamed) == len(columns) == len({match["layer"] for match in unnamed}):
        columns = {file_label(maps.name) + (match["layer"] or ""): columns[match[0]] for match in unnamed}
    doubtful = [name for name in columns if name not in named and (name in maps.withheld or _is_doubtful(name))]
    if len(doubtful) == len(columns) and not may_be_empty:
        advice = " Give a coverage map with `mask`." if maps.coverage else ""
        if signal := next(filter(SIGNAL.fullmatch, doubtful), None):
            advice = f" {signal} traces the signal, which it would erase. To fit it, pass `use_templates=*,{signal}`."
        raise InputError(f"{maps.name} holds no templates: its columns are {', '.join(maps.columns)}." + advice)
    return {name: values for name, values in columns.items() if name not in doubtful}


def _is_doubtful(name: str) -> bool:
    """A lone column has its file's name by now, so this also meets mask.fits and weights.npy."""
    return name in NEVER_TEMPLATES or bool(SIGNAL.fullmatch(name) or ONLY_IF_NAMED.fullmatch(name))


def _joined_regions(parts: list[MapSet]) -> list[MapSet]:
    """One map from files that hold the same columns for different regions, as DESI's N and S do.

    A pixel on DESI's border takes the values of the region that holds its centre, and any other their mean.
    """
    if len(parts) == 1:
        return parts
    observed = [each.geometry.pixels[np.any([np.isfinite(v) for v in each.columns.values()], axis=0)] for each in parts]
    pixels, files = np.unique(np.concatenate(observed), return_counts=True)
    if np.count_nonzero(files > 1) > MAX_BORDER_SHARE * min(map(len, observed)):
        return parts
    assert isinstance(parts[0].geometry, Sphere)
    geometry = replace(parts[0].geometry, pixels=pixels)
    north = in_desi_north(replace(geometry, frame=geometry.frame or "C"))
    is_northern = [north[np.searchsorted(pixels, each)].mean() > 0.5 for each in observed]
    regrids, columns = [Regrid(each.geometry, geometry) for each in parts], {}
    at_home = np.array([north == each for each in is_northern])
    for name in [name for name in parts[0].columns if all(name in each.columns for each in parts)]:
        # Axes: (file, pixel).
        values = np.array([regrid.mean(each.columns[name]) for regrid, each in zip(regrids, parts, strict=True)])
        used = np.isfinite(values)
        used &= at_home | ~np.any(used & at_home, axis=0)
        with np.errstate(invalid="ignore"):
            columns[name] = np.sum(values, axis=0, where=used) / used.sum(axis=0)
    notes = tuple(note for each in parts for note in each.notes)
    name, layout = " + ".join(each.name for each in parts), f"{parts[0].layout}, joined"
    return [replace(parts[0], name=name, geometry=geometry, columns=columns, layout=layout, notes=notes)]


def _identity(maps: MapSet) -> str:
    return str(Path(maps.name).resolve())


def _label(source: Source) -> str:
    return file_label(source) if isinstance(source, str | PathLike) else ""


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return bool(name) and any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _check_count(count: int) -> None:
    if count > MAX_TEMPLATES:
        raise InputError(f"There are {count} templates or more; the limit is {MAX_TEMPLATES}. See `use_templates`.")
