"""Reading a user's maps and catalogues, as one sample or as one for each redshift bin."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.errors import InputError
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.formats.fits import header_nside
from darksignal_cli.io.layouts.healpix import check_working_nside
from darksignal_cli.io.load.assemble import assemble
from darksignal_cli.io.load.catalogues import catalogue_maps
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.templates import TemplateFiles
from darksignal_cli.io.maps import Source
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import expand, first_bytes
from darksignal_cli.io.world import is_world

Sources = Source | Sequence[Source] | None
ROLES = ("weights", "mask", "corrected")


def load(
    data: Source | None = None,
    templates: Sources = None,
    *,
    mask: Source | None = None,
    weights: Source | None = None,
    corrected: Source | None = None,
    randoms: Sources = None,
    **options: Any,
) -> Inputs:
    """Read paths or arrays onto their common footprint. `options` are the fields of `ReadOptions`.

    An array is a HEALPix vector or a 2-D image. Give several templates as a list, a dict by name, a folder or a glob.
    The data and the weights may be catalogues.
    """
    first, *rest = _bins(ReadOptions(**options)).values()
    if rest:
        raise InputError("Only audit, controls and correct take several bins (in Python, load_bins). Give one.")
    sources = {"data": data, "weights": weights, "mask": mask, "corrected": corrected}
    return _load(Reader(first), sources, templates, randoms)


def load_bins(data: Source | None = None, templates: Sources = None, **options: Any) -> dict[str, Inputs]:
    """As `load`, for each bin of `zbins` or `bin_columns`, by name. With neither, the one name is empty."""
    sources = {"data": data} | {role: options.pop(role, None) for role in ROLES}
    randoms = options.pop("randoms", None)
    reader = Reader(ReadOptions(**options))
    bins = _bins(reader.options)
    return {name: _load(replace(reader, options=each), sources, templates, randoms) for name, each in bins.items()}


def _bins(options: ReadOptions) -> dict[str, ReadOptions]:
    if options.bin_columns and (options.zbins or options.column or options.data_column):
        raise InputError(
            "`bin_columns` names the column of each bin, so it takes no `zbins`, `column` or `data_column`."
        )
    if options.bin_columns:
        return {name: replace(options, column=name, data_column=name) for name in options.bin_columns}
    by_redshift = {f"z{low:g}-{high:g}": replace(options, zbins=(low, high)) for low, high in pairwise(options.zbins)}
    return by_redshift or {"": options}


def _load(reader: Reader, sources: dict[str, Source | None], templates: Sources, randoms: Sources) -> Inputs:
    catalogues = {
        role: catalogue for role in ("data", "weights") if (catalogue := Catalogue.open(sources[role], reader.options))
    }
    mains = [each for role in ("data", "weights") if (each := sources[role]) is not None]
    if len(mains) == 1 and not catalogues:
        _check_nside_before_reading(mains[0], reader.options)
    maps = {
        role: reader.read(each, role) for role, each in sources.items() if each is not None and role not in catalogues
    }
    in_data = "data" in maps and not expand(templates) and is_world(maps["data"])
    files = TemplateFiles(reader, expand(sources["data"] if in_data else templates))
    return assemble(reader, catalogue_maps(reader, catalogues, randoms, maps, files) | maps, files)


def _check_nside_before_reading(source: Source, options: ReadOptions) -> None:
    is_fits = isinstance(source, str | PathLike) and first_bytes(Path(source)).startswith(b"SIMPLE")
    if is_fits and (nside := header_nside(Path(str(source)))):
        try:
            check_working_nside(options.nside, nside)
        except InputError as error:
            raise InputError(f"{source!s}: {error}") from None
