"""The two samples behind docs/multipoles.md, written as files.

python benchmarks/multipoles_samples.py DATA_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import fitsio
import healpy as hp
import numpy as np

import darksignal_cli as ds

QUASAR_AREA = 7000
QUASARS = 1_200_000
FINEST = 2**14


def scatter(pixels, nside, rng):
    """RA and Dec of a uniform point in each of these NESTED pixels."""
    children = (FINEST // nside) ** 2
    return hp.pix2ang(FINEST, pixels * children + rng.integers(children, size=len(pixels)), nest=True, lonlat=True)


def write_mask(path, pixels):
    mask = np.isin(np.arange(hp.nside2npix(64)), pixels)
    hp.write_map(path, mask, nest=True, coord="C", column_names=["MASK"], dtype=np.float32, overwrite=True)


def cmass(data, out, rng):
    """The real galaxies in the interior pixels of Nside 64, as no mask could be had, with 20 times as many randoms."""
    galaxies = fitsio.read(data / "boss-cmass-south/galaxies_z.fits")
    pixels = hp.ang2pix(64, galaxies["RA"], galaxies["DEC"], nest=True, lonlat=True)
    occupied = np.unique(pixels)
    interior = occupied[np.isin(hp.get_all_neighbours(64, occupied, nest=True), occupied).all(axis=0)]
    galaxies = galaxies[np.isin(pixels, interior)]
    ra, dec = scatter(rng.choice(interior, 20 * len(galaxies)), 64, rng)
    write_mask(out / "cmass_mask.fits", interior)
    fitsio.write(out / "cmass.fits", galaxies, clobber=True)
    fitsio.write(
        out / "cmass_randoms.fits", {"RA": ra, "DEC": dec, "Z": rng.choice(galaxies["Z"], len(ra))}, clobber=True
    )


def quasars(out, rng):
    """Unclustered objects with about the n(z) of DESI's quasars, on two patches of the sky where DESI observes."""
    ra, dec = hp.pix2ang(64, np.arange(hp.nside2npix(64)), nest=True, lonlat=True)
    latitude = np.abs(hp.Rotator(coord="CG")(ra, dec, lonlat=True)[1])
    north, south = (
        (ra > 100) & (ra < 280) & (dec > -5) & (dec < 45),
        ((ra < 60) | (ra > 310)) & (dec > -12) & (dec < 20),
    )
    pixels = np.argsort(-latitude * (north | south))[: round(QUASAR_AREA / hp.nside2pixarea(64, degrees=True))]
    z = np.linspace(0.8, 3.1, 2000)
    cumulative = np.cumsum(np.exp(-(((z - 1.55) / np.where(z < 1.55, 0.6, 0.75)) ** 2) / 2))
    ra, dec = scatter(rng.choice(pixels, QUASARS), 64, rng)
    redshifts = np.interp(rng.uniform(cumulative[0], cumulative[-1], QUASARS), cumulative, z)
    fitsio.write(out / "quasars.fits", {"RA": ra, "DEC": dec, "Z": redshifts}, clobber=True)
    write_mask(out / "quasars_mask.fits", pixels)


def templates(data, out):
    """Quaia's seven at Nside 256, by interpolation."""
    quaia = ds.load(templates=data / "quaia/templates.fits").footprint
    coarse = np.full((len(quaia.template_names), hp.nside2npix(64)), np.nan)
    coarse[:, quaia.geometry.pixels] = quaia.templates.T
    fine = hp.get_interp_val(coarse, *hp.pix2ang(256, np.arange(hp.nside2npix(256))))
    names = [f"QUAIA_{name}" for name in quaia.template_names]
    hp.write_map(out / "templates256.fits", fine, coord="C", column_names=names, dtype=np.float32, overwrite=True)


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    cmass(data, out, np.random.default_rng(0))
    templates(data, out)
    quasars(out, np.random.default_rng(1))
