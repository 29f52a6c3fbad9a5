"""A small survey with a tracer of its signal, drawn with healpy alone."""

from dataclasses import dataclass, replace

import healpy as hp
import numpy as np
from support import smooth_sky, write_healpix

import darksignal_cli as ds

NSIDE, LMAX = 32, 95
ELL = np.arange(LMAX + 1)
POWER = np.where(ELL > 0, 1.5e-3 * (ELL + 10.0) ** -1.3, 0)
HEIGHT = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))[2]


def harmonics(rng, power=POWER):
    degree, order = hp.Alm.getlm(len(power) - 1)
    alm = rng.standard_normal(2 * len(degree)).view(complex) * np.sqrt(power[degree] / 2)
    return np.where(order == 0, np.sqrt(2) * alm.real, alm)


def in_pixels(alm, nside=NSIDE):
    """Averaged over each pixel, as a real map is."""
    return hp.ud_grade(hp.alm2map(alm, 128), nside)


@dataclass
class Lensed:
    """The tracer is the signal plus noise, so POWER is their cross-spectrum too."""

    alm: np.ndarray
    signal: np.ndarray
    templates: dict
    selection: np.ndarray
    counts: np.ndarray
    kappa: np.ndarray

    @classmethod
    def draw(cls, seed=0, slopes=(0.012, -0.012, 0.01)):
        rng = np.random.default_rng(seed)
        alm = harmonics(rng)
        signal = in_pixels(alm)
        templates = {name: smooth_sky(rng, slope=4) for name in ("DUST", "STARS", "DEPTH")}
        selection = 1 + np.array(slopes) @ list(templates.values())
        counts = np.where(abs(HEIGHT) > 0.25, rng.poisson(800 * selection * (1 + signal)), np.nan)
        return cls(alm, signal, templates, selection, counts, signal + 0.04 * rng.standard_normal(len(signal)))

    def with_signal_in(self, name, share):
        return replace(self, templates=self.templates | {name: self.templates[name] + share * self.signal})

    def erasing(self, share):
        """Weights that take this share of every band."""
        return 1 / ((1 - share) * self.selection + share * self.counts / np.nanmean(self.counts))

    def inputs(self, weights=None, data=True):
        options = {"ordering": "ring", "file_frame": {"*": "galactic"}}
        if weights is not None:
            options |= {"weights": np.where(np.isnan(self.counts), np.nan, weights), "kind": "weight"}
        return ds.load(self.counts if data else None, self.templates, **options)

    def tracer(self, kappa=None, mask=None, **options):
        options = {"ordering": "ring", "frame": "galactic"} | options
        return ds.load_tracer(self.kappa if kappa is None else kappa, mask, **options)

    def write(self, folder, weights):
        maps = {"counts": {"COUNTS": self.counts}, "t": self.templates, "kappa": {"KAPPA": self.kappa}}
        for name, columns in (maps | {"w": {"WEIGHT": np.where(np.isnan(self.counts), np.nan, weights)}}).items():
            write_healpix(folder / f"{name}.fits", columns, coord="G")
        np.savetxt(folder / "cross.txt", np.column_stack([ELL, POWER]))


def high_passed(values, lmin):
    return values - hp.alm2map(hp.map2alm(values, lmin - 1), hp.get_nside(values))
