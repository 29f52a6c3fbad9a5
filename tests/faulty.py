"""Surveys with planted faults, made with healpy alone."""

from dataclasses import dataclass

import healpy as hp
import numpy as np
from support import smooth_sky, write_healpix

import darksignal_cli as ds

FAULTS = ("outliers", "step", "signal", "tail")


@dataclass
class FaultySurvey:
    """Full-sky RING maps. `counts` are NaN where unobserved, and `spoilt` marks the outliers and the bad tail."""

    counts: np.ndarray
    templates: dict
    signal: np.ndarray
    tracer: np.ndarray
    selection: np.ndarray
    spoilt: np.ndarray

    def write(self, folder):
        """The arguments that name these maps."""
        write_healpix(folder / "kappa.fits", {"KAPPA": self.tracer}, coord="G")
        counts = write_healpix(folder / "counts.fits", {"COUNTS": self.counts}, coord="G")
        return counts, "--templates", write_healpix(folder / "templates.fits", self.templates, coord="G")

    def load(self, folder, **options):
        counts, _, templates = self.write(folder)
        return ds.load(counts, templates, **options)


def faulty_survey(
    seed,
    *faults,
    nside=32,
    step=("G", 0, 0.12),
    dipole=0.0,
    tail=("patchy", 0.05, 0.2),
    signal_sd=0.07,
    source_slope=0.0,
):
    """`step` is a frame, a latitude and a size. `tail` is offset or patchy, its share of the sky and its size.

    With a `source_slope`, the template that holds signal traces a systematic too.
    """
    rng = np.random.default_rng(seed)
    x, y, z = hp.pix2vec(nside, np.arange(12 * nside**2))
    observed, density = np.abs(z) > 0.25, 400 * (32 / nside) ** 2
    ell = np.arange(3 * nside)
    structure = hp.smoothing(rng.standard_normal(len(z)), beam_window=(ell + 10.0) ** -0.65 * (ell > 0), iter=0)
    structure /= structure.std()
    signal = np.expm1(signal_sd * structure - signal_sd**2 / 2)
    templates = {name: smooth_sky(rng, nside) for name in ("DUST", "STARS", "DEPTH", "SOURCES")}
    slopes = rng.uniform(0.02, 0.05, 3) * rng.choice([-1, 1], 3)
    selection = np.exp(slopes @ [templates[name] for name in ("DUST", "STARS", "DEPTH")]) * (1 + dipole * z)
    spoilt = np.zeros(len(z), bool)
    if "signal" in faults:
        selection *= np.exp(source_slope * templates["SOURCES"])
        templates["SOURCES"] += rng.uniform(0.12, 0.3) * structure + 0.3 * rng.standard_normal(len(z))
    if "step" in faults:
        frame, latitude, size = step
        height = z if frame == "G" else hp.Rotator(coord=["G", frame])(np.array([x, y, z]))[2]
        selection *= 1 + size * ((height > np.sin(np.radians(latitude))) - 0.5)
    if "tail" in faults:
        kind, share, size = tail
        spoilt = observed & (templates["STARS"] > np.quantile(templates["STARS"][observed], 1 - share))
        patches = smooth_sky(rng, nside, 1.0) - 0.5 if kind == "patchy" else -1.0
        selection *= np.exp(size * patches * spoilt)
    if "outliers" in faults:
        hot = rng.choice(np.flatnonzero(observed), rng.integers(3, 30), replace=False)
        selection[hot] *= rng.uniform(2, 8, len(hot))
        spoilt[hot] = True
    counts = rng.poisson(density * selection * (1 + signal))
    tracer = structure + 1.5 * rng.standard_normal(len(z))
    return FaultySurvey(np.where(observed, counts, np.nan), templates, signal, tracer, selection, spoilt)
