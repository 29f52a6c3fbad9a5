"""Whatever astropy, healpy and healsparse write is read as they read it, or is refused."""

import tempfile
import warnings
from pathlib import Path

import fitsio
import healpy as hp
import healsparse
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NSIDE, write_healpix

import darksignal_cli as ds
from darksignal_cli.io.formats.detect import open_rows
from darksignal_cli.io.layouts.read import read_maps
from darksignal_cli.io.options import ReadOptions

SEEDS = st.integers(0, 2**32 - 1)
TYPES = ["u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "?"]
# Too few pixels for any test of the ordering, which noise would not pass.
SMALL, PIXELS = 2, 48


def random_values(rng, dtype, size=PIXELS):
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min + 1, limits.max, size, dtype=dtype)
    return (
        rng.random(size) < 0.5
        if dtype == "?"
        else (rng.normal(size=size) * 10.0 ** rng.integers(-30, 30)).astype(dtype)
    )


def as_floats(column):
    return np.ma.filled(np.ma.array(column).astype(float), np.nan)


def streamed(path, names):
    chunks = list(open_rows(path, lambda columns: names[0] in columns, "").chunks(names))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in names}


def full_sky(path, **options):
    maps = read_maps(path, "template", ReadOptions(**options))
    skies = {name: np.full(12 * maps.geometry.nside**2, np.nan) for name in maps.columns}
    for name, values in maps.columns.items():
        skies[name][maps.geometry.pixels] = values
    return skies


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(["t.fits", "t.fits.gz", "t.hdf5", "t.parquet", "t.ecsv"]), st.booleans())
def test_any_table_that_astropy_writes(seed, name, separate_masks):
    rng, table = np.random.default_rng(seed), Table(meta={"NSIDE": SMALL, "ORDERING": "RING"})
    table["PIXEL"] = np.arange(PIXELS)
    # Text has no type for true and false.
    for number, dtype in enumerate(rng.choice(TYPES[:-1] if name == "t.ecsv" else TYPES, 4)):
        values = random_values(rng, str(dtype))
        table[f"C{number}"] = MaskedColumn(values, mask=rng.random(PIXELS) < 0.2) if number % 2 else values
    extra = {"path": "data", "serialize_meta": True} if name == "t.hdf5" else {}
    extra |= {"serialize_method": "data_mask"} if separate_masks and name != "t.parquet" else {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        table.write(path := Path(folder, name), **extra)
        expected, names = Table.read(path), table.colnames[1:]
        for found in (streamed(path, names), full_sky(path)):
            for key in names:
                np.testing.assert_allclose(found[key], as_floats(expected[key]), rtol=1e-7 * (name == "t.ecsv"))


@settings(max_examples=60)
@given(SEEDS)
def test_any_scaling_and_null_of_fits_columns(seed):
    rng = np.random.default_rng(seed)
    types = rng.choice(["u1", "i2", "i4", "i8", "f4"], 3)
    stored = {f"C{number}": rng.integers(0, 100, PIXELS).astype(dtype) for number, dtype in enumerate(types)}
    cards, nulls = {"NSIDE": SMALL, "ORDERING": "RING"}, {}
    for place, (name, values) in enumerate(stored.items(), 1):
        offset = {"u1": -128, "i2": 2**15, "i4": 2**31}.get(types[place - 1], 0)
        # astropy fails on 64-bit integers with an offset.
        scale, zero = (
            (0.5, 0)
            if values.itemsize == 8
            else [(1, 0), (1, offset), (0.001, 0), (1, 0.5), (3, -7), (1, 1000)][rng.integers(6)]
        )
        cards |= {f"TSCAL{place}": scale, f"TZERO{place}": zero}
        if place > 1 and values.dtype.kind != "f":
            values[rng.random(PIXELS) < 0.2] = cards[f"TNULL{place}"] = np.iinfo(values.dtype).max
        nulls[name] = values == cards.get(f"TNULL{place}")
    with tempfile.TemporaryDirectory() as folder:
        fitsio.write(path := Path(folder, "t.fits"), stored)
        with fitsio.FITS(path, "rw") as file:
            for key, value in cards.items():
                file[1].write_key(key, value)
        expected = fits.getdata(path, memmap=False)
        for found in (streamed(path, list(stored)), full_sky(path)):
            for name in stored:
                np.testing.assert_allclose(found[name], np.where(nulls[name], np.nan, expected[name]), rtol=1e-6)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from(["u1", "i2", "i4", "i8", "f4", "f8"]), st.booleans(), st.booleans())
def test_any_map_that_healpy_writes(seed, dtype, nest, partial):
    rng = np.random.default_rng(seed)
    # healpy cannot write a partial map with fewer than 129 pixels.
    maps = [random_values(rng, dtype, 192) for _ in range(rng.integers(1, 4))]
    for values in maps if dtype[0] == "f" else ():
        values[rng.random(192) < 0.3] = hp.UNSEEN
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        hp.write_map(path := Path(folder, "m.fits"), maps, nest=nest, partial=partial, dtype=np.dtype(dtype).type)
        expected = np.atleast_2d(hp.read_map(path, field=None, dtype=float))
        np.testing.assert_array_equal(list(full_sky(path).values()), np.where(hp.mask_bad(expected), np.nan, expected))


@settings(max_examples=30)
@given(SEEDS, st.sampled_from(["fits", "healpix", "hdf5", "parquet"]), st.booleans())
def test_any_map_that_healsparse_writes(seed, format, is_record):
    rng = np.random.default_rng(seed)
    types = [str(each) for each in rng.choice(["u1", "i2", "u2", "i4", "i8", "f4", "f8"], 3)]
    pixels, is_record = np.flatnonzero(rng.random(PIXELS) < 0.7), is_record and format != "healpix"
    if is_record:
        sky = healsparse.HealSparseMap.make_empty(1, SMALL, list(zip("ABC", types, strict=True)), primary="A")
        values = sky.get_values_pix(pixels)
        for name, dtype in zip("ABC", types, strict=True):
            chosen = rng.random(len(pixels)) < (1 if name == "A" else 0.7)
            values[name][chosen] = random_values(rng, dtype, chosen.sum())
    else:
        sentinel = np.dtype(types[0]).type(7).item() if rng.random() < 0.5 else None
        sky = healsparse.HealSparseMap.make_empty(1, SMALL, types[0], sentinel=sentinel)
        values = random_values(rng, types[0], len(pixels))
    sky.update_values_pix(pixels, values)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        sky.write(path := str(Path(folder, "m")), format=format, nside_io=1)
        found = full_sky(path)
    for name, field in zip(
        found, [sky.get_single(key, copy=True) for key in found] if is_record else [sky], strict=True
    ):
        expected = np.full(PIXELS, np.nan)
        expected[hp.nest2ring(SMALL, field.valid_pixels)] = field[field.valid_pixels]
        np.testing.assert_array_equal(found[name], expected)


def test_a_null_that_the_standard_and_astropy_read_differently_is_refused(tmp_path):
    Table({"N": MaskedColumn(np.array([5, 6, 7], "u2"), mask=[0, 1, 0], fill_value=0)}).write(tmp_path / "t.fits")
    with pytest.raises(ds.InputError, match="TNULL = 0 and TZERO = 32768"):
        streamed(tmp_path / "t.fits", ["N"])


def test_an_ascii_table_with_a_null(tmp_path):
    column = fits.Column("N", "I5", null="-1", array=[3, -1, 4])
    fits.TableHDU.from_columns([column, fits.Column("X", "E12.4", array=[0.5, 1.5, 2.5])]).writeto(tmp_path / "t.fits")
    np.testing.assert_equal(streamed(tmp_path / "t.fits", ["N", "X"]), {"N": [3, np.nan, 4], "X": [0.5, 1.5, 2.5]})


@pytest.mark.parametrize("shape", [(PIXELS,), (6, 8)])
def test_a_scaled_image_with_blanks(tmp_path, shape):
    image = fits.PrimaryHDU(np.arange(PIXELS, dtype="i2").reshape(shape))
    image.header.update(BSCALE=0.1, BZERO=3.3, BLANK=7, ORDERING="RING")
    image.writeto(tmp_path / "i.fits")
    maps = read_maps(tmp_path / "i.fits", "template", ReadOptions())
    [values] = maps.columns.values()
    np.testing.assert_allclose(values[~np.isnan(values)], np.delete(np.arange(PIXELS), 7) * 0.1 + 3.3)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8", "f4"])
@pytest.mark.parametrize("how", ["masked array", "UNSEEN cast"])
def test_the_fill_that_healpy_leaves_in_a_map_is_missing(small, tmp_path, dtype, how):
    values, holes = np.round(12 + 2 * small.templates["DUST"]), small.templates["STARS"] > 1.5
    if how == "masked array":
        stored = np.ma.array(values.astype(dtype), mask=holes)
    else:
        stored = np.where(holes, np.iinfo(dtype).min if dtype[0] == "i" else 12, values).astype(dtype)
        holes, values = holes & (dtype[0] == "i"), stored
    hp.write_map(tmp_path / "n.fits", stored, dtype=stored.dtype.type)
    np.testing.assert_array_equal(full_sky(tmp_path / "n.fits")["T"], np.where(holes, np.nan, values))


def test_unseen_that_was_averaged_is_missing_and_a_large_template_is_not(small, tmp_path):
    dust = small.templates["DUST"]
    holes = dust > 1.5
    columns = {
        "A": np.where(holes, hp.UNSEEN / 4, dust),
        "B": np.where(holes, 0, 1e21 * np.exp(dust)),
        "C": 1e29 * dust,
    }
    found = full_sky(write_healpix(tmp_path / "t.fits", columns))
    np.testing.assert_equal(found, columns | {"A": np.where(holes, np.nan, dust)})


@pytest.mark.parametrize("scale", [1e-30, 1e30, hp.UNSEEN / 5])
def test_the_unit_of_a_template_does_not_change_its_reading(small, tmp_path, scale):
    columns = {name: scale * (5 + values / 50) for name, values in small.templates.items()}
    footprint = ds.load(small.counts_path, write_healpix(tmp_path / "t.fits", columns)).footprint
    np.testing.assert_array_equal(footprint.templates.T, [values[small.observed] for values in columns.values()])
    with pytest.raises(ds.InputError, match="Rescale it"):
        ds.load(small.counts, {"DUST": columns["DUST"] * scale**5}, ordering="ring")


@pytest.mark.parametrize(
    ("name", "cards"),
    [("IDX", {"INDXSCHM": "EXPLICIT"}), ("N", {"OBJECT": "PARTIAL"}), ("IPIX", {}), ("HEALPIX_ID", {})],
)
def test_pixel_numbers_under_other_names(small, tmp_path, name, cards):
    order = np.random.default_rng(0).permutation(len(small.counts))
    table = {name: order, "DUST": small.templates["DUST"][order]}
    fitsio.write(tmp_path / "t.fits", table, header={"NSIDE": NSIDE, "ORDERING": "RING"} | cards)
    np.testing.assert_equal(full_sky(tmp_path / "t.fits"), {"DUST": small.templates["DUST"]})


def test_the_old_card_for_the_frame(small, tmp_path):
    path = write_healpix(tmp_path / "t.fits", small.templates, extra_header=[("COORD", "C")])
    assert "rotated to Galactic" in " ".join(ds.load(small.counts_path, path).notes)
    fits.setval(path, "COORDSYS", value="G", ext=1)
    with pytest.raises(ds.InputError, match="another in COORD"):
        ds.load(small.counts_path, path)
