"""The multipoles against Triumvirate, and their bias against catalogue mocks that share no code with ours.

python benchmarks/multipoles_brute_force.py DATA_FOLDER SAMPLES_FOLDER estimator | brute MOCKS | compare

SAMPLES_FOLDER is from multipoles_samples.py. This needs `pip install triumvirate`.
"""

import sys
import time
from pathlib import Path

import fitsio
import healpy as hp
import numpy as np
from multipoles_samples import scatter
from scipy import fft
from triumvirate.catalogue import ParticleCatalogue
from triumvirate.parameters import ParameterSet, fetch_paramset_template
from triumvirate.twopt import compute_powspec

import darksignal_cli as ds
from darksignal_cli.experiments.multipoles.transfer import multipole_transfer
from darksignal_cli.theory.cosmology import Cosmology
from darksignal_cli.volume.estimator import MultipoleEstimator
from darksignal_cli.volume.grid import Grid

ELLS, EDGES = (0, 2, 4), np.linspace(0.01, 0.08, 8)
BIAS, FKP_POWER, NSIDE = 2.0, 1e4, 256
BOX_CELL = 8.0
METHODS = ("linear", "gbm")
COSMOLOGY, Z = Cosmology(), np.linspace(0, 4, 4001)
R = COSMOLOGY.distance(Z) * COSMOLOGY.h


class Sample:
    """A catalogue on whole pixels of Nside 64, with a smooth n(r)."""

    def __init__(self, path):
        table = fitsio.read(path)
        self.positions = cartesian(table["RA"], table["DEC"], table["Z"])
        self.pixels = np.unique(hp.vec2pix(64, *self.positions.T, nest=True))
        counts, edges = np.histogram(np.interp(table["Z"], Z, R), 12)
        self.r = np.linspace(edges[0], edges[-1], 2000)
        shells = np.diff(edges**3) / 3 * len(self.pixels) * hp.nside2pixarea(64)
        self.n = np.interp(self.r, (edges[1:] + edges[:-1]) / 2, counts / shells)

    def density(self, positions):
        return np.interp(np.linalg.norm(positions, axis=1), self.r, self.n, 0, 0)

    def fkp(self, positions):
        return 1 / (1 + FKP_POWER * self.density(positions))

    def randoms(self, times, rng):
        count, cumulative = times * len(self.positions), np.cumsum(self.n * self.r**2)
        distances = np.interp(rng.uniform(cumulative[0], cumulative[-1], count), cumulative, self.r)
        return hp.ang2vec(*scatter(rng.choice(self.pixels, count), 64, rng), lonlat=True) * distances[:, None]


def cartesian(ra, dec, z):
    return hp.ang2vec(ra.astype(float), dec.astype(float), lonlat=True) * np.interp(z, Z, R)[:, None]


def triumvirate(sample, galaxies, weights, randoms, side, cells, edges=EDGES, scheme="cic"):
    settings = fetch_paramset_template("dict") | {
        "boxsize": dict.fromkeys("xyz", side),
        "ngrid": dict.fromkeys("xyz", cells),
        "assignment": scheme,
        "interlace": True,
        "catalogue_type": "survey",
        "statistic_type": "powspec",
        "range": [edges[0], edges[-1]],
        "num_bins": len(edges) - 1,
        "fftw_scheme": "estimate",
        "verbose": 60,
    }
    rows = []
    for ell in ELLS:
        pair = [
            ParticleCatalogue(*points.T, nz=sample.density(points), ws=each, wc=sample.fkp(points))
            for points, each in ((galaxies, weights), (randoms, 1.0))
        ]
        degrees = {"degrees": {"ell1": None, "ell2": None, "ELL": ell}}
        found = compute_powspec(*pair, paramset=ParameterSet(param_dict=settings | degrees))
        rows.append((found["pk_raw"] - found["pk_shot"]).real)
    return np.array(rows)


def estimator(_, samples):
    """The real galaxies and the same randoms. Triumvirate's 128³ grid has twice the highest k as its Nyquist."""
    sample, side = Sample(samples / "cmass.fits"), 2500.0
    galaxies, randoms = sample.positions, sample.randoms(5, np.random.default_rng(0))
    galaxies = galaxies[sample.density(galaxies) > 0]
    start = time.process_time()
    theirs = triumvirate(sample, galaxies, 1.0, randoms, side, 128, scheme="pcs")
    middle, alpha = time.process_time(), len(galaxies) / len(randoms)
    points = np.concatenate([galaxies, randoms])
    weights = np.concatenate([sample.fkp(galaxies), -alpha * sample.fkp(randoms)])
    grid = Grid(np.eye(3), (points.min(axis=0) + points.max(axis=0) - side) / 2, (80,) * 3, side / 80)
    measure = MultipoleEstimator(grid, EDGES, ELLS)
    ours = measure(grid.paint(points, weights)) - measure.shot_noise(points, weights)
    ours /= alpha * np.sum(sample.density(randoms) * sample.fkp(randoms) ** 2)
    print(f"CPU seconds: Triumvirate {middle - start:.1f}, ours {time.process_time() - middle:.2f}")
    print("Triumvirate", theirs, "Per cent of each", 100 * (ours / theirs - 1), sep="\n")
    print("Per cent of P0", 100 * (ours - theirs) / theirs[0], sep="\n")


class Boxes:
    """Log-normal galaxies in real space on fine cells, moved along their lines of sight by the linear velocities."""

    def __init__(self, sample, z, cell=BOX_CELL):
        self.sample, self.cell, self.f = sample, cell, float(COSMOLOGY.growth_rate(z))
        self.corner = sample.positions.min(axis=0) - 60
        self.shape = [fft.next_fast_len(int(each), True) for each in (np.ptp(sample.positions, axis=0) + 120) / cell]
        axes = [
            2 * np.pi * kind(n, cell).astype("f4")
            for kind, n in zip((fft.fftfreq,) * 2 + (fft.rfftfreq,), self.shape, strict=True)
        ]
        self.k = np.meshgrid(*axes, indexing="ij", sparse=True)
        self.squared = np.maximum(sum(each**2 for each in self.k), 1e-10)
        table = np.geomspace(1e-5, 2, 1000)
        matter = np.interp(self.squared**0.5, table, COSMOLOGY.power(table * COSMOLOGY.h, z) * COSMOLOGY.h**3)
        gaussian = fft.rfftn(np.log1p(fft.irfftn(BIAS**2 * matter, self.shape) / cell**3)).real
        self.galaxies, self.matter = np.maximum(gaussian, 0).astype("f4") ** 0.5, (matter / cell**3).astype("f4") ** 0.5

    def draw(self, rng):
        noise, peak = fft.rfftn(rng.standard_normal(self.shape, "f4")), self.sample.n.max()
        field = fft.irfftn(noise * self.galaxies, self.shape).ravel()
        cells = np.repeat(np.arange(field.size), rng.poisson(peak * self.cell**3 * np.exp(field - field.var() / 2)))
        points = self.corner + self.cell * (
            np.transpose(np.unravel_index(cells, self.shape)) + rng.random((len(cells), 3))
        )
        inside = np.isin(hp.vec2pix(64, *points.T, nest=True), self.sample.pixels)
        points, cells = points[inside], cells[inside]
        moves = [fft.irfftn(1j * k / self.squared * self.matter * noise, self.shape).ravel()[cells] for k in self.k]
        points += self.f * points * (np.sum(points.T * moves, axis=0) / np.sum(points**2, axis=1))[:, None]
        return points[rng.random(len(points)) * peak < self.sample.density(points)]


class OnCells(Cosmology):
    """The power that `Boxes` really have, whose cells lack the smallest scales. An overfit is sensitive to those."""

    def power(self, k, z=0.0):
        phases = np.transpose(hp.pix2vec(4, np.arange(192)))[..., None] * k / self.h * BOX_CELL / (2 * np.pi)
        folded = np.linalg.norm(phases - phases.round(), axis=1) * 2 * np.pi / BOX_CELL * self.h
        power = COSMOLOGY.power(folded.ravel(), z).reshape(folded.shape)
        return np.mean(power * np.prod(np.sinc(phases), axis=1) ** 2, axis=0)


def save(path, points):
    ra, dec = hp.vec2ang(points, lonlat=True)
    fitsio.write(path, {"RA": ra, "DEC": dec, "Z": np.interp(np.linalg.norm(points, axis=1), R, Z)}, clobber=True)
    return path


def cmass_maps(data, samples):
    templates = [data / "boss-cmass-south/templates.fits", samples / "templates256.fits"]
    return {"templates": templates, "mask": samples / "cmass_mask.fits", "nside": NSIDE}


def brute(data, samples, mocks):
    """Each mock is saved, corrected as a user would, weighted object by object, and measured by Triumvirate."""
    sample, rng, maps = Sample(samples / "cmass.fits"), np.random.default_rng(1), cmass_maps(data, samples)
    inputs, boxes = ds.load(samples / "cmass.fits", **maps), Boxes(sample, 0.53)
    pixels = inputs.footprint.geometry.pixels

    def observed(points):
        return points[np.isin(hp.vec2pix(NSIDE, *points.T), pixels)]

    shifts, paths, start = [], [], time.process_time()
    for index in range(int(mocks)):
        galaxies, randoms = observed(boxes.draw(rng)), observed(sample.randoms(2, rng))
        paths.append(save(samples / f"mock{index}.fits", galaxies))
        mock, rows = ds.load(paths[-1], **maps), np.searchsorted(pixels, hp.vec2pix(NSIDE, *galaxies.T))
        weights = [1.0, *(ds.correct(mock, method).weights[rows] for method in METHODS)]
        clean, *corrected = (
            triumvirate(sample, galaxies, each / np.mean(each), randoms, 2000.0, 64) for each in weights
        )
        shifts.append(np.reshape(corrected - clean, (len(METHODS), -1)))
    np.save(samples / "brute_force.npy", shifts)
    print(f"CPU seconds a brute-force mock: {(time.process_time() - start) / len(shifts):.1f}")


def compare(data, samples):
    """Our bias beside the one that `brute` saved: on its mocks, and on ours with the same input spectrum."""
    inputs, shifts = ds.load(samples / "cmass.fits", **cmass_maps(data, samples)), np.load(samples / "brute_force.npy")
    cases = {
        "its mocks": {"own_mocks": [samples / f"mock{index}.fits" for index in range(len(shifts))]},
        "its input": {"mocks": 32, "cosmology": OnCells()},
    }
    for method, theirs in zip(METHODS, np.swapaxes(shifts, 0, 1), strict=True):
        mean, error = theirs.mean(axis=0), theirs.std(axis=0, ddof=1) / len(theirs) ** 0.5
        for name, options in cases.items():
            start, result = time.process_time(), multipole_transfer(inputs, method, bias=BIAS, **options)
            ours, errors, sigma = np.transpose([(row.bias.value, row.bias_err, row.sigma) for row in result.multipoles])
            pulls, seconds = (ours - mean) / np.hypot(error, errors), (time.process_time() - start) / result.mocks
            print(f"{method}, {name}: {seconds:.2f} s a mock; χ² {pulls @ pulls:.1f} for {len(pulls)} bins; in σ:")
            for label, row in {"brute": mean, "±": error, "ours": ours, "± ": errors}.items():
                print(f"{label:6}", row / sigma)
            print(
                "variance of a mock, brute over ours:",
                np.mean(error**2 * len(theirs) / sigma**2) / np.mean(errors**2 * result.mocks / sigma**2),
            )


if __name__ == "__main__":
    np.set_printoptions(precision=2, suppress=True, linewidth=200)
    data, samples, job, *rest = sys.argv[1:]
    {"estimator": estimator, "brute": brute, "compare": compare}[job](Path(data), Path(samples), *rest)
