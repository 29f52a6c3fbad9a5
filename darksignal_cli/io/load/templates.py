"""Bringing the templates onto one grid, and dropping those that add nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from darksignal_cli.core.inputs import TemplateRecord
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import Coverage, stated_coverage
from darksignal_cli.io.frames import Rotation
from darksignal_cli.io.layouts.columns import template_role
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid, check_same_grid, grid_nside, same_pixels

SAME_MAP = 1 - 1e-10
# Beyond these, squares overflow or vanish, and so do the float32 copies that tree learners make.
USABLE_RANGE = (1e-33, 1e37)
PIXELS_PER_BLOCK = 1 << 13


@dataclass
class TemplateStack:
    """Templates on the working grid under unique names. `coverages` weight the mean of a finer one."""

    anchor: MapSet
    geometry: Grid
    coverages: Sequence[Coverage]
    columns: dict[str, Array] = field(default_factory=dict)
    complete: dict[str, Flags] = field(default_factory=dict)
    frames: dict[str, str | None] = field(default_factory=dict)
    records: dict[str, TemplateRecord] = field(default_factory=dict)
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
            column = next(key for key, stored in maps.columns.items() if stored is values)
            self.records[unique] = TemplateRecord(maps.name, column, maps.units.get(column), template_role(name))
            self.complete[maps.name] = np.isfinite(regridded) & self.complete.get(maps.name, True)

    def _coverage(self, source: Grid, own: Coverage | None) -> Array:
        finest, *rest = sorted(self.coverages, key=lambda each: -grid_nside(each.geometry))
        coverage = (own or finest).on(source)
        for other in (finest, *rest) if own else rest:
            coverage = coverage * (other.on(source) > 0)
        return coverage


def informative_templates(templates: dict[str, Array], sources: str) -> tuple[Array, tuple[str, ...], list[str]]:
    """The templates as a matrix without constant or duplicate columns, their names, and notes on the rest."""
    # The bound is float32 rounding of a constant.
    varying = [name for name, values in templates.items() if np.ptp(values) > 2e-7 * np.abs(values).max()]
    notes = [f"Left out the template {name}: it is constant." for name in templates if name not in varying]
    for name in varying:
        if not USABLE_RANGE[0] < (span := np.ptp(templates[name])) < USABLE_RANGE[1]:
            raise InputError(f"The template {name} has a range of {span:.1g}, which overflows in a fit. Rescale it.")
    if not varying:
        raise InputError(f"{sources}: every template is constant over the footprint.")
    correlation = np.abs(_correlation([templates[name] for name in varying]))
    kept = []
    for column, name in enumerate(varying):
        if len(twins := np.flatnonzero(correlation[column, :column] > SAME_MAP)):
            notes.append(f"Left out the template {name}: it duplicates {varying[twins[0]]}.")
        else:
            kept.append(name)
    return np.column_stack([templates[name] for name in kept]), tuple(kept), notes


def _correlation(columns: Sequence[Array]) -> Array:
    """Pearson's matrix, a block of pixels at a time, in units where no square overflows."""
    ranges = np.array([np.ptp(values) for values in columns])
    means = np.array([np.mean(values / each) for values, each in zip(columns, ranges, strict=True)])
    covariance = np.zeros((len(columns), len(columns)))
    for start in range(0, len(columns[0]), PIXELS_PER_BLOCK):
        block = np.array([values[start : start + PIXELS_PER_BLOCK] for values in columns])
        block /= ranges[:, None]
        block -= means[:, None]
        covariance += block @ block.T
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def check_data_is_no_template(footprint_templates: Array, names: Sequence[str], data: Array, source: str) -> None:
    for name, template in zip(names, footprint_templates.T, strict=True):
        if np.ptp(template) > 0 and np.ptp(data) > 0 and abs(_correlation([template, data])[0, 1]) > 1 - 1e-6:
            raise InputError(f"The template {name} is the data of {source} again. Regressing on it erases everything.")
