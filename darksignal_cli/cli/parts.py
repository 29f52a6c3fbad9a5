"""The options and steps that audit, controls and correct share for regions and bins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.groups import given
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.errors import InputError

if TYPE_CHECKING:
    from darksignal_cli.experiments.correct import Corrected
    from darksignal_cli.reports.document import Document


@dataclass(frozen=True)
class PartOptions:
    HEADING: ClassVar[str] = "Regions and bins"

    regions: Annotated[
        str | None,
        Option(metavar="COLUMN|FILE", help="Fit each region apart: a column, a map of labels, desi, desi-qso or caps."),
    ] = None
    bin_columns: Annotated[
        str | None, Option(metavar="NAME,…", help="Read each of these columns of a map as one redshift bin.")
    ] = None

    def load(self, read: InputOptions, data: Path | list[Path] | None, **more: Any) -> "Samples":
        return Samples(read.load_bins(data, **given(self), **more))


@dataclass(frozen=True)
class Samples:
    """The inputs of each bin, by name. There are none where the user gave no file."""

    bins: "dict[str, ds.Inputs]"

    @property
    def first(self) -> "ds.Inputs | None":
        return next(iter(self.bins.values()), None)

    @property
    def is_split(self) -> bool:
        return len(self.bins) > 1 or any(inputs.regions for inputs in self.bins.values())

    def grade(self, experiment: Callable[..., Any], source: Any, *arguments: Any, **options: Any) -> Any:
        """`experiment` on `source`, or on each region and bin."""
        if self.is_split:
            return ds.grade_parts(experiment, self.bins, *arguments, **options)
        return experiment(source, *arguments, **options)

    def document(self, result: Any, document_of: "Callable[[Any], Document]") -> "Document":
        from darksignal_cli.reports.regions import parts_document

        return parts_document(result, document_of) if self.is_split else document_of(result)

    def paths(self, out: Path) -> dict[str, Path]:
        """Where each bin's map goes: weights.fits becomes weights.z0.4-0.6.fits."""
        if len(self.bins) < 2:
            return {next(iter(self.bins), ""): out}
        if any("/" in name for name in self.bins):
            raise InputError("A bin's column names its file, so it cannot hold a slash.")
        return {name: out.with_name(f"{out.stem}.{name}{out.suffix}") for name in self.bins}


def write_corrections(
    results: "dict[str, Corrected]", paths: dict[str, Path], out: Path, objects: Path | None
) -> "tuple[dict[str, Any], Document]":
    """Writes each bin's map and the objects' weights. Returns the JSON and the document that say so."""
    from darksignal_cli.reports.correction import correction_document
    from darksignal_cli.reports.regions import bins_document

    by_bin = {name: result.to_dict() for name, result in results.items()}
    content = next(iter(by_bin.values()))
    if len(by_bin) > 1:
        content = {key: content[key] for key in ("schema_version", "provenance", "inputs")} | {"bins": by_bin}
    document = bins_document(
        {name: correction_document(each, str(paths[name]), str(out)) for name, each in results.items()}
    )
    if objects:
        content["objects_without_weight"] = outside = ds.write_object_weights(objects, *results.values())
        written = f"Each object's weight is in {objects}; {outside:,} lie outside the fit, and have NaN."
        document = replace(document, headline=f"{document.headline} {written}")
    for name, result in results.items():
        result.write(paths[name])
    return content, document
