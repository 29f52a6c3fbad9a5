import healpy as hp
import numpy as np
import pytest
from lensed import HEIGHT, NSIDE, POWER, Lensed, harmonics, high_passed, in_pixels
from support import write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.tracer_filter import scales_with_power

MASK = 1.0 * (HEIGHT < 0.8) * (abs(HEIGHT) > 0.3)


@pytest.fixture(scope="module")
def sky():
    return Lensed.draw()


@pytest.fixture(scope="module")
def footprint(sky):
    return sky.inputs().footprint


def test_every_way_of_giving_the_mask_reads_alike(sky, footprint, tmp_path):
    junk, pixels = np.where(MASK > 0, sky.kappa, 0.3 * sky.kappa[::-1]), footprint.geometry.pixels
    mask = write_healpix(tmp_path / "mask.fits", {"T": MASK}, nest=True)
    tracers = [
        ds.load_tracer(write_healpix(tmp_path / "a.fits", {"Y": junk, "MASK": MASK}, coord="G", nest=True)),
        ds.load_tracer(write_healpix(tmp_path / "b.fits", {"T": junk}, coord="G"), mask),
        sky.tracer(np.where(MASK > 0, sky.kappa, np.nan)),
        sky.tracer(sky.kappa * MASK),
    ]
    for tracer in tracers:
        aligned = tracer.on(footprint)
        np.testing.assert_array_equal(aligned.mask, MASK[pixels])
        np.testing.assert_allclose(aligned.values, (sky.kappa * MASK)[pixels])
    assert [file.role for file in tracers[1].files] == ["tracer", "tracer mask"]


@pytest.mark.parametrize(("nside", "frame"), [(32, "G"), (128, "G"), (16, "G"), (32, "C")])
def test_the_response_is_what_pixels_and_rotation_do_to_the_cross_spectrum(sky, nside, frame):
    whole = ds.Footprint(Sphere(NSIDE, np.arange(len(MASK)), "G"), HEIGHT[:, None], ("Z",), np.ones(len(MASK)))
    alm = sky.alm if frame == "G" else hp.Rotator(coord=["G", frame]).rotate_alm(sky.alm)
    aligned = sky.tracer(in_pixels(alm, nside), frame=frame).on(whole)
    assert (aligned.lmin, aligned.lmax) == (1, 2 * min(nside, NSIDE))
    top = slice(aligned.lmax // 2, aligned.lmax + 1)
    measured, expected = hp.anafast(aligned.values, sky.signal), hp.alm2cl(sky.alm) * aligned.response
    assert measured[top].sum() / expected[top].sum() == pytest.approx(1, abs=0.04)


def test_counts_become_a_contrast(sky, footprint):
    coverage = np.where(HEIGHT > 0, 1, 0.3)
    counts = np.random.default_rng(0).poisson(1e5 * coverage * (1 + sky.signal))
    values = sky.tracer({"COUNTS": counts, "FRACAREA": coverage}).on(footprint).values
    assert np.std(values - sky.signal[footprint.geometry.pixels]) < 0.01
    with pytest.raises(ds.InputError, match="tracer_mask"):
        sky.tracer(counts * MASK)


def test_harmonic_coefficients_are_read_as_their_map(sky, footprint, tmp_path):
    hp.write_alm(tmp_path / "klm.fits", sky.alm)
    aligned = ds.load_tracer(tmp_path / "klm.fits", {"MASK": MASK}, frame="galactic", ordering="ring").on(footprint)
    assert np.std(aligned.values - (sky.signal * MASK)[footprint.geometry.pixels]) < 0.03 * sky.signal.std()
    with pytest.raises(ds.InputError, match="tracer_mask"):
        ds.load_tracer(tmp_path / "klm.fits")


@pytest.mark.parametrize("seed", range(4))
def test_filters_are_found_and_none_is_invented(seed):
    alm, rows = harmonics(np.random.default_rng(seed)), np.flatnonzero(abs(HEIGHT) > 0.2)
    whole, cut, ell = Sphere(NSIDE, np.arange(len(MASK))), Sphere(NSIDE, rows), np.arange(len(POWER))
    plain, filtered = (hp.alm2map(hp.almxfl(alm, kept), NSIDE) for kept in (ell >= 0, (ell >= 8) & (ell <= 40)))
    assert scales_with_power(whole, plain) == scales_with_power(cut, plain[rows]) == (1, 64)
    assert scales_with_power(whole, filtered) == (8, 40)
    assert scales_with_power(cut, filtered[rows])[0] in (7, 8, 9)


def test_the_imprint_of_a_mask_is_taken_out_only_where_there_is_one(sky, footprint):
    clean, ringing = (
        sky.tracer({"KAPPA": high_passed((sky.kappa + offset) * MASK, 8), "MASK": MASK}).on(footprint)
        for offset in (0, 0.3)
    )
    assert clean.imprint is None
    assert np.std(ringing.values - clean.values) < 0.15 * np.std(ringing.imprint)


def test_unusable_tracers_are_refused(sky, footprint):
    for arguments, message in [
        ((np.ones((20, 20)),), "flat image"),
        ((np.full(len(MASK), 0.5),), "constant"),
        ((sky.kappa, 1.0 * (abs(HEIGHT) < 0.2)), "too few"),
        (({"A": sky.kappa, "B": sky.signal},), "tracer_column"),
    ]:
        with pytest.raises(ds.InputError, match=message):
            sky.tracer(*arguments).on(footprint)
