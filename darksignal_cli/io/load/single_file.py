"""One file with no others beside it: its maps, and what each would serve as."""

import contextlib
from dataclasses import replace
from pathlib import Path

from darksignal_cli.errors import InputError
from darksignal_cli.io.catalogue.maps import counts_map, weights_map
from darksignal_cli.io.catalogue.objects import IMAGING_WEIGHTS, Catalogue
from darksignal_cli.io.catalogue.pixelise import Binning, pixelise
from darksignal_cli.io.formats.rows import TABLE_SUFFIX
from darksignal_cli.io.layouts.columns import DATA_COLUMNS, KIND_BY_COLUMN, SIGNAL, TRACER
from darksignal_cli.io.layouts.healpix import check_working_nside
from darksignal_cli.io.layouts.read import read_maps
from darksignal_cli.io.load.template_files import template_columns
from darksignal_cli.io.maps import MapSet
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import expand

CATALOGUE_NSIDE = 128


def read_single_file(path: Path, options: ReadOptions) -> MapSet:
    catalogues = Catalogue.open_all(path, options)
    if not catalogues:
        return read_maps(expand(path, TABLE_SUFFIX)[0], "template", options)
    catalogue = catalogues[0]
    binning = Binning(check_working_nside(options.nside, options.nside or CATALOGUE_NSIDE), "C")
    maps = counts_map(catalogues, pixelise(catalogues, binning, [options])[0], options, None, None)
    columns, notes = {"COUNTS": maps.columns["COUNTS"]}, [f"Its columns are {', '.join(catalogue.rows.columns)}."]
    if options.column or catalogue.rows.columns.keys() & IMAGING_WEIGHTS:
        try:
            columns |= weights_map(catalogues, binning, options, None, None, None).columns
        except InputError as error:
            notes.append(f"As weights it would be refused: {error}")
    return replace(maps, columns=columns, coverage=None, notes=(*notes, "As data it needs `randoms` or `mask`."))


def column_roles(maps: MapSet) -> dict[str, str]:
    templates: dict[int, str] = {}
    with contextlib.suppress(InputError):
        templates = {} if maps.pixelised else {id(values): name for name, values in template_columns(maps).items()}

    def role(name: str) -> str:
        if name in (maps.coverage, "MASK"):
            return "coverage"
        if name in DATA_COLUMNS or name in maps.tracers or TRACER.fullmatch(name):
            return "data"
        if name in KIND_BY_COLUMN or maps.pixelised:
            kind = maps.kind or KIND_BY_COLUMN.get(name, "weight")
            return "weight or selection (`kind`)" if kind == "unknown" else kind
        if (label := templates.get(id(maps.columns[name]))) is None:
            return "signal: a template only if named" if SIGNAL.fullmatch(name) else "not used"
        only = ", or whatever it is given as" if len(maps.columns) == 1 else ""
        return ("template" if label == name else f"template {label}") + only

    return {name: role(name) for name in maps.columns}
