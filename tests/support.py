"""Inputs made without the code under test."""

import os
from dataclasses import dataclass
from pathlib import Path

import healpy as hp
import numpy as np

import darksignal_cli as ds

ROOT = Path(__file__).parents[1]
SHARED_DATA = Path(os.environ.get("DARKSIGNAL_DATA", ROOT.parent / "shared/data"))
NSIDE = 32


def smooth_sky(rng, nside=NSIDE, slope=3.0, lmax=None):
    lmax = lmax or 2 * nside
    ell = hp.Alm.getlm(lmax)[0]
    alm = rng.standard_normal(2 * len(ell)).view(complex) * (ell + 3.0) ** (-slope / 2)
    sky = hp.alm2map(alm, nside)
    return (sky - sky.mean()) / sky.std()


def write_healpix(path, columns, *, nest=False, **options):
    """Writes RING maps that hold NaN where unobserved, as healpy would."""
    maps = [np.where(np.isnan(values), hp.UNSEEN, values) for values in columns.values()]
    maps = [hp.reorder(values, r2n=True) for values in maps] if nest else maps
    options.setdefault("dtype", np.float64)
    hp.write_map(path, maps, nest=nest, column_names=list(columns), overwrite=True, **options)
    return path


@dataclass
class SmallSurvey:
    counts: np.ndarray
    templates: dict
    selection: np.ndarray
    counts_path: Path
    templates_path: Path

    @property
    def arguments(self):
        return self.counts_path, "--templates", self.templates_path

    @property
    def observed(self):
        return np.isfinite(self.counts)

    def load(self, **options):
        return ds.load(self.counts_path, self.templates_path, **options)


def small_survey_files(folder):
    rng = np.random.default_rng(7)
    templates = {name: smooth_sky(rng) for name in ("DUST", "STARS", "DEPTH")}
    selection = 1 + 0.06 * templates["DUST"] - 0.04 * templates["STARS"]
    counts = rng.poisson(200 * selection * np.exp(0.08 * smooth_sky(rng, slope=1.3))).astype(float)
    counts[np.abs(hp.pix2vec(NSIDE, np.arange(len(counts)))[2]) < 0.3] = np.nan
    counts_path = write_healpix(folder / "counts.fits", {"COUNTS": counts}, coord="G")
    templates_path = write_healpix(folder / "templates.fits", templates, coord="G")
    return SmallSurvey(counts, templates, selection, counts_path, templates_path)
