"""The map of weights, or of a selection function, that `audit` grades."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.core.survey import Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.coverage import coverage_columns
from darksignal_cli.io.layouts.columns import KIND_BY_COLUMN
from darksignal_cli.io.maps import Grid, MapSet, Pixelised
from darksignal_cli.io.regrid import Regrid
from darksignal_cli.io.write.correction import weights_digest

SIGN_BLOCKS = 64
SIGN_SIGMAS = 5


@dataclass(frozen=True, eq=False)
class WeightFile:
    maps: MapSet
    column: str
    kind: str
    coverage: Array
    """On the file's pixels, and zero where the weight is missing or 0, which means masked."""

    @classmethod
    def read(cls, maps: MapSet, asked: str | None, kind: str | None, coverage: Array) -> Self:
        column = maps.column(asked, tuple(KIND_BY_COLUMN), (*coverage_columns(maps), "REGION"), "`column`")
        if kind and maps.kind not in (None, "unknown", kind):
            raise InputError(f"{maps.name} holds a {maps.kind} by its layout ({maps.layout}). Leave out `kind={kind}`.")
        kind = kind or (None if maps.kind == "unknown" else maps.kind or KIND_BY_COLUMN.get(column))
        if kind is None:
            raise InputError(
                f"{maps.name} does not say whether {column} holds weights or their inverse, a selection function. "
                "Pass `kind=weight` or `kind=selection`."
            )
        values = maps.columns[column]
        coverage = coverage * (~np.isnan(values) & (values != 0))
        if not coverage.any():
            raise InputError(f"{maps.name}: {column} is zero, missing or masked in every pixel.")
        return cls(maps, column, kind, coverage)

    @property
    def description(self) -> str:
        return f"{self.column} as {'weights' if self.kind == 'weight' else 'a selection function'}"

    def on(self, geometry: Grid, coverage: Array) -> WeightMap:
        values, regrid = self.maps.columns[self.column], Regrid(self.maps.geometry, geometry)
        bad = (self.coverage > 0) & ((values < 0) | np.isinf(values))
        usable = np.where(bad | (self.coverage == 0), 1.0, values)
        # The expected count in a coarse pixel follows the mean of the selection, not of the weight.
        fine = usable if self.kind == "selection" else 1 / usable
        selection = regrid.mean(fine, self.coverage)
        within = np.maximum(regrid.mean(fine**2, self.coverage) - selection**2, 0) * (regrid.children > 1)
        mean = np.average(selection, weights=coverage)
        invalid = int(regrid.total(bad.astype(float)).sum())
        problem = f"{invalid:,} pixels have a negative or infinite value" if invalid else None
        objects, header = self.maps.pixelised or Pixelised(False), self.maps.header
        if objects.invalid:
            problem = f"{objects.invalid:,} objects have a negative or infinite weight"
        # The digest ties the declaration to these numbers: an edited or masked map is no longer that fit.
        unaltered = (
            header.get("DSDIGEST") == weights_digest(self.maps.geometry.pixels, values) and self.kind == "weight"
        )
        whole = regrid.children == 1 and len(geometry.pixels) == len(values)
        return WeightMap(
            self.maps.name,
            mean / selection,
            problem,
            header.get("DSLSQ") is True and unaltered and whole,
            tuple(str(value) for key, value in header.items() if key[:3] == "DST" and key[3:].isdigit()),
            float(np.average(within, weights=coverage) / mean**2) + objects.scatter,
        )

    def check_against(self, survey: Survey, weights: WeightMap) -> None:
        """Counts rise with a selection function and fall with a weight. Spatial blocks give the slope its error."""
        span = survey.footprint.span
        selection, values = span.centre(np.log(1 / weights.values)), span.centre(survey.values)
        if weights.invalid or span.variance(selection) < 1e-14:
            return
        lever = span.coverage * selection / span.variance(selection)
        slope = lever @ values
        error = np.linalg.norm(np.bincount(survey.geometry.blocks(SIGN_BLOCKS), lever * (values - slope * selection)))
        if slope < min(-0.5, -SIGN_SIGMAS * error):
            other = "selection" if self.kind == "weight" else "weight"
            raise InputError(
                f"{self.maps.name}: read as {self.description.partition(' as ')[2]}, {self.column} would deepen the "
                f"trends in the data (slope {slope:.2f} ± {error:.2f}, where 1 is expected). It looks like the "
                f"inverse: pass `kind={other}`."
            )
