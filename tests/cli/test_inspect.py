import numpy as np
import pytest
from matplotlib.image import imread
from support import write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.reports.inspection import text_picture


@pytest.mark.filterwarnings("ignore:It is strongly recommended")
def test_it_shows_what_each_column_would_be(cli, small, tmp_path):
    columns = {"FRACAREA": small.observed * 1.0, "ELG": small.counts, "$DUST": small.templates["DUST"]}
    write_healpix(tmp_path / "m.fits", columns, nest=True, coord="G")
    found = cli("inspect", "m.fits", "--column", "$dust", "--plot", "m.png", "--json", "-").json
    assert found["layout"] == "HEALPix Nside 32, NESTED, full sky, frame Galactic"
    assert [each["role"] for each in found["columns"]] == ["coverage", "data", "template"]
    assert (found["columns"][1]["valid"], found["columns"][1]["highest"]) == (
        small.observed.sum(),
        np.nanmax(small.counts),
    )
    assert imread(tmp_path / "m.png").std() > 0.05
    assert cli("inspect", "m.fits", "--plot", "m.fits").status == 2


def test_the_picture_puts_north_up_and_keeps_a_footprint_across_zero_whole():
    sky = Sphere(32, np.arange(12 * 32**2))
    patch = sky.subset(np.flatnonzero(sky.positions[:, 0] > np.cos(np.radians(20))))
    (north, caption), (east, _) = (text_picture(patch, patch.positions[:, axis]) for axis in (2, 1))
    assert caption.startswith("Longitude 22° to 338°")
    assert (north[2][45], north[-3][45]) == ("@", ".")
    assert (east[11][9], east[11][-10]) == ("@", ".")


def test_every_real_file_is_read_or_names_the_option_that_settles_it(cli, shared_data):
    files = [path for path in shared_data.rglob("*") if path.suffix in (".fits", ".fit", ".npy")]
    assert len(files) > 20
    for path in files:
        ran = cli("inspect", path)
        if ran.status != 0:
            assert (ran.status, "--ordering " in ran.err) == (2, True), ran.err
            ordering = "nested" if "--ordering nested" in ran.err or "pixweight" in path.name else "ring"
            assert cli("inspect", path, "--ordering", ordering).status == 0


@pytest.mark.parametrize("ra", [0, 360, -1e-15])
def test_a_catalogue_may_touch_the_meridian_and_the_poles(tmp_path, ra):
    (tmp_path / "g.csv").write_text("ra,dec\n" + "".join(f"{ra},{dec}\n" for dec in (90, 60, 0, -90)))
    assert ds.inspect_file(tmp_path / "g.csv").inputs.pixels == 4
