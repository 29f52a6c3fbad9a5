"""Synthetic surveys for the speed benchmark: python speed_inputs.py FOLDER NSIDE PIXELS TEMPLATES [BINS]"""

import sys
from pathlib import Path

import numpy as np

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.write.atomic import new_folder
from darksignal_cli.io.write.fits import healpix_cards
from darksignal_cli.io.write.rows import write_rows
from darksignal_cli.mocks.fields import GaussianField

TEMPLATE_NOISE = 0.3


def write_survey(folder: Path, nside: int, pixels: int, count: int, bins: int = 1) -> None:
    """The default sky, with a nonlinear selection, on a disc. The templates are written with pixel noise."""
    rng = np.random.default_rng(0)
    # Centred on the equator it crosses the most rings, which is the transforms' worst case.
    towards_centre = Sphere(nside, np.arange(12 * nside**2)).positions[:, 0]
    geometry = Sphere(nside, np.sort(np.argsort(-towards_centre)[:pixels]), "C")
    field = GaussianField.of(geometry, ds.Spectrum.power_law(geometry, 2.5, offset=3, cutoff=256))
    templates = {}
    for number in range(count):
        values = field(rng)
        # Every other one has a long tail, as dust and stars do.
        templates[f"T{number}"] = (np.exp(values / values.std()) if number % 2 else values).astype(np.float32)
    footprint = ds.Footprint(
        geometry, np.column_stack(list(templates.values())).astype(float), tuple(templates), np.ones(pixels)
    )
    assume, counts = ds.Assumptions(contamination="nonlinear"), {"PIXEL": geometry.pixels}
    for number in range(bins):
        counts[f"BIN{number}" if number else "COUNTS"] = ds.simulate(
            ds.Inputs(footprint), assume=assume, seed=number
        ).world.survey.counts
    for values in templates.values():
        values += TEMPLATE_NOISE * values.std() * rng.standard_normal(pixels, np.float32)
    with new_folder(folder) as partial:
        write_rows(partial / "templates.fits", [{"PIXEL": geometry.pixels, **templates}], healpix_cards(geometry))
        write_rows(
            partial / "counts.fits", [{key: counts[key] for key in ("PIXEL", "COUNTS")}], healpix_cards(geometry)
        )
        if bins > 1:
            write_rows(partial / "bins.fits", [counts], healpix_cards(geometry))


if __name__ == "__main__":
    write_survey(Path(sys.argv[1]), *map(int, sys.argv[2:]))
