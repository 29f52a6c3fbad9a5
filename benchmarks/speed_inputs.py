"""Synthetic surveys for the speed benchmark: python speed_inputs.py FOLDER NSIDE PIXELS TEMPLATES"""

import sys
from pathlib import Path

import numpy as np

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.write.atomic import new_folder
from darksignal_cli.io.write.fits import healpix_cards
from darksignal_cli.io.write.rows import write_rows
from darksignal_cli.mocks.fields import GaussianField


def write_survey(folder: Path, nside: int, pixels: int, count: int) -> None:
    """The default sky, with a nonlinear selection, on a disc."""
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
    with new_folder(folder) as partial:
        write_rows(partial / "templates.fits", [{"PIXEL": geometry.pixels, **templates}], healpix_cards(geometry))
        inputs = ds.load(None, partial / "templates.fits")
        survey = ds.simulate(inputs, assume=ds.Assumptions(contamination="nonlinear")).world.survey
        counts = {"PIXEL": survey.geometry.pixels, "COUNTS": survey.counts}
        write_rows(partial / "counts.fits", [counts], healpix_cards(geometry))


if __name__ == "__main__":
    write_survey(Path(sys.argv[1]), *map(int, sys.argv[2:]))
