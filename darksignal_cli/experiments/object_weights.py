"""A weight for each object of the catalogue that was corrected, in a new file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.experiments.correct import Corrected
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.catalogue.objects import Catalogue, in_redshift_bin
from darksignal_cli.io.catalogue.pixelise import Binning
from darksignal_cli.io.formats.rows import Chunk
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import matching_rows
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.io.write.rows import check_table_name, write_rows

IDENTIFIERS = ("TARGETID", "COADD_OBJECT_ID", "OBJECT_ID", "OBJECTID", "ID")


def source_catalogue(path: Path, files: Sequence[InputFile], reading: Mapping[str, Any]) -> list[Catalogue]:
    """The files whose objects `path` is to weight. Refuses, before any fit, what could not be written."""
    check_table_name(path)
    check_outputs([path], [file.path for file in files])
    if not (catalogues := Catalogue.reopen(files, "data", reading)):
        raise InputError("`object_weights` needs the data to be a catalogue.")
    return catalogues


def write_object_weights(path: str | Path, *results: Corrected) -> int:
    """From the correction of each redshift bin. Returns how many objects lie outside them all, and so have NaN."""
    readings = [result.provenance.options.get("reading", {}) for result in results]
    settings = [ReadOptions(**reading) for reading in readings]
    catalogues, unweighted = source_catalogue(Path(path), results[0].provenance.files, readings[0]), 0
    numbers = [settings[0].z_column.upper()] if settings[0].zbins else []
    labels = [name for name in IDENTIFIERS if all(_is_integer(each, name) for each in catalogues)]

    def chunks() -> Iterator[Chunk]:
        nonlocal unweighted
        for number, catalogue in enumerate(catalogues):
            start = 0
            for ra, dec, chunk in catalogue.chunks(numbers, labels, every_row=True):
                weights = np.full(len(ra), np.nan)
                for result, options in zip(results, settings, strict=True):
                    geometry = result.survey.geometry
                    assert isinstance(geometry, Sphere) and result.weights is not None
                    pixels, inside = Binning(geometry.nside, geometry.frame or "C").locate(ra, dec)
                    inside &= in_redshift_bin(chunk, options) if options.zbins else True
                    objects, rows = matching_rows(np.where(inside, pixels, -1), geometry.pixels)
                    weights[objects] = result.weights[rows]
                table: Chunk = {"FILE": np.full(len(ra), number, np.int32)} if len(catalogues) > 1 else {}
                table |= {"ROW": np.arange(start, start + len(ra))}
                table |= dict(zip(catalogues[0].position, (ra, dec), strict=True))
                table |= {name: chunk[name] for name in numbers}
                table |= {name: np.ma.filled(chunk[name].astype(np.int64), -1) for name in labels}
                yield table | {"WEIGHT_SYS": weights}
                start, unweighted = start + len(ra), unweighted + int(np.isnan(weights).sum())

    write_rows(Path(path), chunks(), {"DSKIND": "objects"} | provenance_cards(results[0].provenance))
    return unweighted


def _is_integer(catalogue: Catalogue, column: str) -> bool:
    """Only such identifiers are copied: in a spreadsheet, text could act as a formula."""
    first = next(catalogue.rows.chunks([], [column]), None) if column in catalogue.rows.columns else None
    return first is not None and first[column].dtype.kind in "iu"
