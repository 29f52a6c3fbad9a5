"""Reading a user's maps and catalogues, as one sample or as one for each redshift bin."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.errors import InputError
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.coverage import mask_column
from darksignal_cli.io.layouts.healpix import check_working_nside, stated_nside
from darksignal_cli.io.layouts.read import peek_header
from darksignal_cli.io.load.assemble import assemble
from darksignal_cli.io.load.catalogues import catalogue_maps
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.load.regions import region_columns
from darksignal_cli.io.load.template_files import TemplateFiles
from darksignal_cli.io.maps import Source
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import expand, listed
from darksignal_cli.io.world import is_world

Sources = Source | Sequence[Source] | None
MAINS = ("data", "weights")
ROLES = ("weights", "mask", "corrected")


def load(
    data: Sources = None,
    templates: Sources = None,
    *,
    mask: Source | None = None,
    weights: Sources = None,
    corrected: Source | None = None,
    randoms: Sources = None,
    **options: Any,
) -> Inputs:
    """Read paths or arrays onto their common footprint. `options` are the fields of `ReadOptions`.

    An array is a HEALPix vector or a 2-D image. Give several templates as a list, a dict by name, a folder or a glob.
    The data and the weights may be catalogues, of which a list, a folder or a glob makes one sample.
    """
    first, *rest = _bins(ReadOptions(**options)).values()
    if rest:
        raise InputError("Only audit, controls and correct take several bins (in Python, load_bins). Give one.")
    sources = {"data": data, "weights": weights, "mask": mask, "corrected": corrected}
    return _load(Reader(first, [first]), sources, templates, randoms)


def load_bins(data: Sources = None, templates: Sources = None, **options: Any) -> dict[str, Inputs]:
    """As `load`, for each bin of `zbins` or `bin_columns`, by name. With neither, the one name is empty."""
    sources = {"data": data} | {role: options.pop(role, None) for role in ROLES}
    randoms = options.pop("randoms", None)
    settings = ReadOptions(**options)
    bins = _bins(settings)
    reader = Reader(settings, list(bins.values()))
    loaded: dict[str, Inputs] = {}
    for name, each in bins.items():
        loaded[name] = _sharing(_load(replace(reader, options=each), sources, templates, randoms), loaded.values())
    return loaded


def _sharing(inputs: Inputs, earlier: Iterable[Inputs]) -> Inputs:
    """Bins on one footprint hold its templates once, and share all that is worked out from them."""
    footprint = next((each.footprint for each in earlier if each.footprint.equals(inputs.footprint)), None)
    if footprint is None or inputs.world:
        return inputs
    return replace(inputs, footprint=footprint, survey=inputs.survey and replace(inputs.survey, footprint=footprint))


def _bins(options: ReadOptions) -> dict[str, ReadOptions]:
    if options.bin_columns and (options.zbins or options.column or options.data_column):
        raise InputError(
            "`bin_columns` names the column of each bin, so it takes no `zbins`, `column` or `data_column`."
        )
    if options.bin_columns:
        return {name: replace(options, column=name, data_column=name) for name in options.bin_columns}
    by_redshift = {f"z{low:g}-{high:g}": replace(options, zbins=(low, high)) for low, high in pairwise(options.zbins)}
    return by_redshift or {"": options}


def _load(reader: Reader, given: dict[str, Sources], templates: Sources, randoms: Sources) -> Inputs:
    catalogues = {role: found for role in MAINS if (found := Catalogue.open_all(given[role], reader.options))}
    sources = {
        role: _one_map(each, role) for role, each in given.items() if each is not None and role not in catalogues
    }
    if len(mains := [sources[role] for role in MAINS if role in sources]) == 1 and not catalogues:
        _check_nside_before_reading(mains[0], reader.options)
    maps = {role: reader.read(each, role) for role, each in sources.items()}
    in_data = "data" in maps and not expand(templates) and is_world(maps["data"])
    files = TemplateFiles(reader, sources["data"] if in_data else templates)
    if "mask" in maps:
        files.take(maps["mask"], mask_column(maps["mask"]))
    if Path(reader.options.regions or "").is_file():
        labels = reader.read(str(reader.options.regions), "regions")
        for column in region_columns(labels):
            files.take(labels, column)
    return assemble(reader, catalogue_maps(reader, catalogues, randoms, maps, files) | maps, files)


def _one_map(given: Any, role: str) -> Source:
    """A list of numbers is a map, and a list of paths or a glob must come to one file."""
    if not all(isinstance(each, str | PathLike) for each in listed(given)):
        return given
    if len(paths := expand(given)) != 1:
        raise InputError(f"The {role} must be one map, and {len(paths)} files were given. Only catalogues are joined.")
    return paths[0]


def _check_nside_before_reading(source: Source, options: ReadOptions) -> None:
    if isinstance(source, Path) and (nside := stated_nside(str(source), peek_header(source))):
        try:
            check_working_nside(options.nside, nside)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
