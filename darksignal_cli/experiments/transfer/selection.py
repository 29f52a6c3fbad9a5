"""What the uncertain selection adds to the errors, for teams that fit their own spectra or use their own estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from darksignal_cli.core.corrector import weights_from
from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.experiments.transfer.collection import Collection, Sources
from darksignal_cli.experiments.transfer.trials import Powers
from darksignal_cli.geometry.bands import Band, log_bands, merged_bands
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.io.write.tables import write_tables
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows

FORMAT = 1


@dataclass(frozen=True)
class SelectionUncertainty(Result):
    covariance: Array
    """Of the band powers less their shot noise, over the selections that the data allow: axes (element, element)."""
    spectra: Spectra = field(metadata=NOT_IN_JSON, repr=False)
    collection: Collection = field(metadata=NOT_IN_JSON, repr=False)

    @classmethod
    def of(cls, collection: Collection, spectra: Spectra, **options: Any) -> Self:
        if not collection.has_data:
            raise InputError("The selection's uncertainty is measured on the data. Give them.")
        with one_thread():
            draws = Powers.of_baselines(collection, spectra).signal(Windows(spectra))
        published = len(spectra.published) * len(spectra.bands)
        covariance = np.atleast_2d(np.cov(draws[:, :published], rowvar=False))
        return cls(*collection.record(**options), covariance, spectra, collection)

    def weights(self, number: int = 0) -> Array:
        """Draws of one bin's weights, with axes (draw, pixel). For an additive map, draws of what to subtract."""
        each = self.collection.bins[number]
        draws = np.array([draw.astype(np.float32) for draw in each.selections()])
        if each.whole.recipe.multiplicative:
            for draw in draws:
                for rows in each.rows:
                    draw[rows] = weights_from(draw[rows], each.footprint.coverage[rows])
        return draws

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        spectra, grid = self.spectra, self.spectra.geometry.describe()
        rows = [
            (spectra.names[i], spectra.names[j], band.low, band.high - 1)
            for i, j in spectra.published
            for band in spectra.bands
        ]
        table = dict(
            zip(("FIELD_1", "FIELD_2", "ELL_MIN", "ELL_MAX"), map(np.array, zip(*rows, strict=True)), strict=True)
        )
        tables: dict[str, Any] = {"COVARIANCE": table | {"COVARIANCE": self.covariance}}
        for number, each in enumerate(self.collection.bins):
            column = "WEIGHT" if each.whole.recipe.multiplicative else "PREDICTION"
            draws = {f"{column}_{n}": draw for n, draw in enumerate(self.weights(number), 1)}
            tables[f"DRAWS_{number + 1}"] = {"PIXEL": each.footprint.geometry.pixels} | draws
        cards = {"DSKIND": "selection", "DSFORMAT": FORMAT, "NSIDE": grid["nside"], "ORDERING": "RING"}
        write_tables(Path(path), tables, cards | {"COORDSYS": grid["frame"]} | provenance_cards(self.provenance))


def selection_uncertainty(
    source: Sources, *, edges: Sequence[int] | None = None, tracer: Tracer | None = None, seed: int = 0
) -> SelectionUncertainty:
    """The covariance that the uncertain selection adds to band powers, and draws of the weights. It needs no mocks."""
    collection = Collection.of(source, None, seed, tracer=tracer)
    spectra = collection.statistic(chosen_bands(collection.geometry, edges))
    return SelectionUncertainty.of(collection, spectra, edges=edges)


def chosen_bands(geometry: Geometry, edges: Sequence[int] | None) -> Sequence[Band]:
    if edges is None:
        return log_bands(geometry)
    if len(edges) < 2 or min(np.diff(edges)) < 1 or edges[0] < geometry.min_scale or edges[-1] > geometry.max_scale + 1:
        raise InputError(
            f"`edges` takes ascending whole numbers from {geometry.min_scale} to {geometry.max_scale + 1}."
        )
    return merged_bands(geometry, list(edges), 0)
