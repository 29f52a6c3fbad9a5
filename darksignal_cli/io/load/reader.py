"""Reading each file once, however many roles it has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.layouts.read import peek_header, read_maps
from darksignal_cli.io.maps import MapSet, Source
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import record_file

# Beyond this many values, a template file is forgotten once it is degraded: DES has a hundred at Nside 4096.
REMEMBERED_VALUES = 30_000_000


@dataclass
class Reader:
    options: ReadOptions
    bins: Sequence[ReadOptions]
    """The options of every bin, of which `options` is the one being read."""
    catalogues: set[Path] = field(default_factory=set)
    files: dict[Path, InputFile] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    """Work that every redshift bin would repeat."""
    _maps: dict[tuple[Path, bool], MapSet] = field(default_factory=dict)
    _headers: dict[Path, Mapping[str, Any]] = field(default_factory=dict)
    _coverages: dict[str, str | None] = field(default_factory=dict)

    def read(self, source: Source, role: str) -> MapSet:
        # A very fine mask is averaged on reading in its own way.
        key = (Path(source).resolve(), role == "mask") if isinstance(source, str | PathLike) else None
        if key in self._maps:
            return self._maps[key]
        maps = read_maps(source, role, self.options)
        self._coverages[maps.name] = maps.coverage
        if key:
            self.record(Path(maps.name), role)
            held = sum(len(each.geometry.pixels) * (len(each.columns) + 1) for each in (maps, *self._maps.values()))
            if role != "template" or held < REMEMBERED_VALUES or not self._maps:
                self._maps[key] = maps
        return maps

    def header(self, path: Path) -> Mapping[str, Any]:
        """Without reading the values, or counting the file as an input."""
        if path not in self._headers:
            self._headers[path] = peek_header(path)
        return self._headers[path]

    def record(self, path: Path, role: str) -> None:
        if path.resolve() not in self.files:
            self.files[path.resolve()] = record_file(path, role)

    def record_catalogues(self, catalogues: Sequence[Catalogue], role: str) -> None:
        for each in catalogues:
            self.catalogues.add(each.rows.path.resolve())
            self.record(each.rows.path, role)

    def check_options_were_used(self) -> None:
        self.options.check_files_exist(list(self._coverages), [str(each.path) for each in self.files.values()])
        asked = self.options.coverage_column
        if asked and asked.upper() not in self._coverages.values():
            raise InputError(f"`coverage_column` names {asked}, which is in none of {', '.join(self._coverages)}.")
