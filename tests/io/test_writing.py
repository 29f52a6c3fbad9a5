"""An output is whole and in the format that its name says, or the old file stays."""

import gzip
import hashlib
import resource
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from astropy.io import fits

import darksignal_cli as ds
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.write.fits import write_fits
from darksignal_cli.io.write.rows import write_rows
from darksignal_cli.io.write.tables import write_tables

COLUMNS = {"WEIGHT": np.linspace(1, 2, 3072), "OTHER": np.linspace(2, 3, 3072)}
SKY = Sphere(16, np.arange(3072))
WRITERS = {
    "map.fits": lambda path: write_fits(path, SKY, COLUMNS, {}),
    "images.fits": lambda path: write_fits(path, Flat((48, 64), np.arange(3072), False), COLUMNS, {}),
    "tables.fits": lambda path: write_tables(path, {"A": COLUMNS, "B": {"X": np.ones(3)}}, {}),
    **dict.fromkeys(["rows.fits", "rows.csv", "rows.parquet"], lambda path: write_rows(path, [COLUMNS] * 2, {})),
}


@contextmanager
def room_for(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    size = path.stat().st_size
    path.write_text("good")
    for short in (1, 2880, 5760, 6000, size // 2, size - 10):
        with pytest.raises(ds.InputError, match="cannot be written"), room_for(size - short):
            WRITERS[name](path)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["good"]


def test_the_name_gives_the_format(cli, small, tmp_path):
    ran = cli("correct", "missing.fits", "--templates", small.templates_path, "--out", "w.csv")
    assert (ran.status, "must end in .fits" in ran.err) == (2, True)
    with pytest.raises(ds.InputError, match=r"must end in \.fits"):
        write_fits(tmp_path / "w.npy", SKY, COLUMNS, {})
    write_fits(path := tmp_path / "w.fits.gz", SKY, COLUMNS, {})
    assert gzip.decompress(path.read_bytes()).startswith(b"SIMPLE")
    np.testing.assert_array_equal(fits.getdata(path)["WEIGHT"], COLUMNS["WEIGHT"])


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_is_never_written(tmp_path, value):
    with pytest.raises(ds.InputError, match="in 1 pixels"):
        write_fits(tmp_path / "w.fits", SKY, {"WEIGHT": np.append(np.ones(3071), value)}, {})
    assert not list(tmp_path.iterdir())


def test_the_spectrum_is_in_the_provenance(cli, small, tmp_path):
    np.savetxt(path := tmp_path / "cl.txt", [(ell, 1e-3 / (ell + 9) ** 2) for ell in range(99)])
    assert cli("simulate", *small.arguments, "--cl", path, "--out", "world.fits").status == 0
    assert hashlib.sha256(path.read_bytes()).hexdigest() in fits.getheader(tmp_path / "world.fits", 1).values()
