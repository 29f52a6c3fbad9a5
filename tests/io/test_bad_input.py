"""Each fault exits 2, names the file and the cause, and writes nothing."""

import gzip

import numpy as np
import pytest
from astropy.io import fits
from support import write_healpix


def changed(values, index, value):
    copy = values.copy()
    copy[index] = value
    return copy


def truncated(small, path):
    path.write_bytes(small.counts_path.read_bytes()[:20_000])


def truncated_gzip(small, path):
    path.write_bytes(gzip.compress(small.counts_path.read_bytes())[:5_000])


def with_card(key, value):
    return lambda small, path: fits.setval(write_healpix(path, {"COUNTS": small.counts}), key, value=value, ext=1)


def saved(make, **options):
    return lambda small, path: write_healpix(path, make(small), **options)


BAD_DATA = {
    "No such file": lambda small, path: None,
    "is a folder": lambda small, path: path.mkdir(),
    "truncated": truncated,
    "is truncated": truncated_gzip,
    "not a FITS file": lambda small, path: path.write_text("counts\n1\n2\n"),
    "or is not a FITS file": lambda small, path: path.touch(),
    "not the 49,152 of Nside 64": with_card("NSIDE", 64),
    "the limit is 8192": with_card("NSIDE", 2**20),
    "power of two": with_card("NSIDE", 24),
    "ORDERING = 'SPIRAL'": with_card("ORDERING", "SPIRAL"),
    "newer DarkSignal": with_card("DSFORMAT", 99),
    "negative counts": saved(lambda s: {"COUNTS": changed(s.counts, 5, -3)}),
    "negative values": saved(lambda s: {"N": changed(s.counts * 1.1, 5, -3)}),
    "NaN or missing": saved(lambda s: {"COUNTS": s.counts * np.nan}),
    "in every pixel": saved(lambda s: {"COUNTS": s.counts * 0}),
    "Too few pixels": saved(lambda s: {"COUNTS": changed(s.counts, slice(20, None), np.nan)}),
    "--mask": saved(lambda s: {"COUNTS": np.nan_to_num(s.counts)}),
    "--column": saved(lambda s: {"LRG": s.counts, "ELG": s.counts}),
    "observed fraction": saved(lambda s: {"COUNTS": s.counts, "FRACAREA": s.counts * 0 + 100}),
    "different grids": lambda small, path: fits.writeto(path, np.arange(400.0).reshape(20, 20)),
}
BAD_TEMPLATES = {
    "do not overlap": saved(lambda s: {"DUST": np.where(s.observed, np.nan, s.templates["DUST"])}),
    "SEEING is NaN": saved(lambda s: s.templates | {"SEEING": s.counts * np.nan}),
    "every template is constant": saved(lambda s: {"DUST": np.ones(len(s.counts))}),
    "holds no templates": saved(lambda s: {"COUNTS": s.counts}),
}


def assert_refused(ran, tmp_path, *phrases):
    assert ran.status == 2, ran.err
    for phrase in phrases:
        assert phrase in ran.err
    assert "Traceback" not in ran.err
    assert not (tmp_path / "out.fits").exists()


@pytest.mark.parametrize("cause", BAD_DATA)
def test_bad_data(cli, small, tmp_path, cause):
    BAD_DATA[cause](small, tmp_path / "bad.fits")
    ran = cli("correct", "bad.fits", "--templates", small.templates_path, "--out", "out.fits")
    assert_refused(ran, tmp_path, "bad.fits", cause)


@pytest.mark.parametrize("cause", BAD_TEMPLATES)
def test_bad_templates(cli, small, tmp_path, cause):
    BAD_TEMPLATES[cause](small, tmp_path / "bad.fits")
    ran = cli("correct", small.counts_path, "--templates", "bad.fits", "--out", "out.fits")
    assert_refused(ran, tmp_path, "bad.fits", cause)


def test_the_data_under_another_name_is_no_template(cli, small, tmp_path):
    write_healpix(tmp_path / "t.fits", {"NGAL": small.counts / 3})
    assert_refused(cli("correct", *small.arguments, "--templates", "t.fits", "--out", "out.fits"), tmp_path, "NGAL")


@pytest.mark.parametrize("option", ["--out", "--json"])
def test_no_output_replaces_an_input(cli, small, tmp_path, option):
    (tmp_path / "link.fits").symlink_to(small.templates_path)
    before = small.templates_path.read_bytes()
    ran = cli("correct", *small.arguments, "--out", "out.fits", option, "link.fits")
    assert_refused(ran, tmp_path, "link.fits is also an input")
    assert small.templates_path.read_bytes() == before


def test_an_output_in_a_missing_folder_is_refused_before_the_work(cli, small, tmp_path):
    assert_refused(cli("correct", *small.arguments, "--out", "out.fits", "--json", "no/x.json"), tmp_path, "no/x.json")
