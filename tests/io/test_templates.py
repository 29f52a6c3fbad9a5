"""What becomes a template, and that no result depends on the order of the inputs."""

import fitsio
import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds

RA, DEC = hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)
NORTH = (DEC > 32.375) & (hp.Rotator(coord="CG")(RA, DEC, lonlat=True)[1] > 0)


def write_hpmaps(path, inside, **columns):
    table = {name: hp.reorder(np.where(inside, values, 0), r2n=True) for name, values in columns.items()}
    fitsio.write(path, table, extname="PIXWEIGHT")
    return path


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Small template files that differ in frame, Nside and coverage, and the kinds of data to go with them."""
    folder, rng = tmp_path_factory.mktemp("pool"), np.random.default_rng(0)
    templates = []
    for number, (frame, nside, coverage) in enumerate(
        [("G", 8, 1), ("C", 16, 0), ("C", 8, 0.5), ("C", 8, 0.8), (None, 8, 0), ("E", 16, 0), ("G", 16, 0)]
    ):
        columns = {"AB"[number % 2]: smooth_sky(rng, nside)}
        columns |= {"FRACAREA": np.full(12 * nside**2, float(coverage))} if coverage else {}
        templates.append(write_healpix(folder / f"t{number}.fits", columns, coord=frame))
    counts = write_healpix(folder / "counts.fits", {"COUNTS": 1.0 * rng.poisson(50, 768)}, coord="C")
    points = [folder / name for name in ("g1.fits", "g2.fits", "r1.fits", "r2.fits")]
    for path in points:
        sky = {"RA": rng.uniform(0, 360, 12_000), "DEC": np.degrees(np.arcsin(rng.uniform(-1, 1, 12_000)))}
        fitsio.write(path, sky | {"WEIGHT_COMP": rng.uniform(1, 2, 12_000)})
    return templates, {"none": (None, None), "map": (counts, None), "catalogue": (points[:2], points[2:])}


@given(st.lists(st.integers(0, 6), min_size=2, max_size=4, unique=True), st.sampled_from(["none", "map", "catalogue"]))
def test_no_result_depends_on_the_order_of_the_inputs(pool, picked, kind):
    def outcome(step):
        data, randoms = (each[::step] if isinstance(each, list) else each for each in pool[1][kind])
        try:
            inputs = ds.load(data, [pool[0][number] for number in picked[::step]], randoms=randoms)
        except ds.InputError as error:
            return str(error)
        found, values = inputs.footprint, inputs.survey and inputs.survey.values
        return found.geometry.describe(), found.template_names, found.templates, found.coverage, values, inputs.notes

    np.testing.assert_equal(outcome(1), outcome(-1))


def test_a_silent_map_beside_a_catalogue_and_a_galactic_map_needs_its_frame(pool):
    (galactic, _, _, _, silent, *_), (galaxies, randoms) = pool[0], pool[1]["catalogue"]
    with pytest.raises(ds.InputError, match=r"t4\.fits states none"):
        ds.load(galaxies, [galactic, silent], randoms=randoms)
    footprint = ds.load(galaxies, [galactic, silent], randoms=randoms, file_frame={"t4.fits": "C"}).footprint
    np.testing.assert_array_equal(footprint.templates[:, 1], hp.read_map(silent))


def test_the_least_of_the_templates_coverages_counts(pool):
    assert set(ds.load(pool[1]["map"][0], pool[0][2:4]).footprint.coverage) == {0.5}


def test_a_folder_gives_only_its_templates(cli, small, tmp_path):
    (folder := tmp_path / "maps").mkdir()
    write_healpix(folder / "t.fits", small.templates, coord="G")
    write_healpix(folder / "counts.fits", {"COUNTS": small.counts})
    hp.write_map(folder / "footprint.fits", np.where(small.observed, 0.9 + 0.01 * small.templates["DUST"] ** 2, 0))
    hp.write_map(folder / "planck_kappa.fits", small.templates["STARS"] ** 2)
    common = "maps/counts.fits", "--templates", "maps", "--mask", "maps/footprint.fits"
    assert cli("simulate", *common, "--out", "maps/world.fits").status == 0
    for out in ("w.fits", "w.fits", "again.fits"):
        ran = cli("correct", *common, "--method", "linear", "--out", folder / out, "--json", "-")
        assert ran.json["inputs"]["templates"] == list(small.templates)
    assert "w.fits: not used" in " ".join(ran.json["inputs"]["notes"])
    with pytest.raises(ds.InputError, match=r"w\.fits is an output of DarkSignal"):
        ds.load(small.counts_path, [small.templates_path, folder / "w.fits"])
    fitsio.write(folder / "copy.fits", fitsio.read(folder / "w.fits"), header={"NSIDE": NSIDE, "ORDERING": "RING"})
    assert ds.load(small.counts_path, folder / "[ct]*.fits").footprint.template_names == tuple(small.templates)


def test_a_map_of_signal_is_a_template_only_by_name(small, tmp_path):
    hp.write_map(path := tmp_path / "kappa.fits", small.templates["DUST"])
    with pytest.raises(ds.InputError, match=r"`use_templates=\*,KAPPA`"):
        ds.load(small.counts_path, path)
    assert ds.load(small.counts_path, path, use_templates="*,KAPPA").template_records["KAPPA"].role == "signal"


def test_hpmaps_of_north_and_south_are_one_set_of_templates(small, tmp_path):
    dust, depth = 0.05 + 0.01 * small.templates["DUST"], 500 * np.exp(small.templates["DEPTH"] / 4)
    counts = write_healpix(tmp_path / "c.fits", {"COUNTS": small.counts})
    # Each file reaches a little over the border.
    north, south = NORTH | (abs(DEC - 31) < 2), (~NORTH | (DEC < 35)) & (DEC > -40)
    shared = {"EBV": dust, "KAPPA_PLANCK": small.templates["STARS"], "HI": 1e20 * (5 + small.templates["STARS"])}
    write_hpmaps(tmp_path / "LRG_N.fits", north, PSFDEPTH_G=depth / 2, **shared)
    write_hpmaps(tmp_path / "LRG_S.fits", south, PSFDEPTH_G=depth, **shared)
    inputs = ds.load(counts, tmp_path / "LRG_?.fits", depth_magnitudes=True)
    kept = np.flatnonzero(small.observed & (DEC > -40))
    np.testing.assert_array_equal(inputs.footprint.geometry.pixels, kept)
    assert (inputs.footprint.template_names, inputs.footprint.geometry.frame) == (("PSFDEPTH_G", "EBV", "HI"), "C")
    flux = 5e-9 / np.sqrt(np.where(NORTH, depth / 2, depth))
    np.testing.assert_allclose(inputs.footprint.templates[:, 0], -2.5 * np.log10(flux[kept]))
    records = [(each.role, each.unit) for each in inputs.template_records.values()]
    assert records == [("observing", "mag"), ("foreground", None), ("foreground", None)]
    alone = ds.load(counts, tmp_path / "LRG_S.fits").footprint
    np.testing.assert_array_equal(alone.geometry.pixels, np.flatnonzero(small.observed & south))


def test_zero_is_padding_only_for_what_cannot_be_zero(small, tmp_path):
    values = np.where(DEC > 0, 24 + small.templates["DUST"] / 9, 0)
    for name, expected in [("MAGLIM_I", small.observed & (DEC > 0)), ("CLOUDS", small.observed)]:
        path = write_healpix(tmp_path / "t.fits", {name: values}, column_units="mag")
        inputs = ds.load(small.counts_path, path)
        np.testing.assert_array_equal(inputs.footprint.geometry.pixels, np.flatnonzero(expected))
        assert (inputs.template_records[name].source, inputs.template_records[name].unit) == (str(path), "mag")
    with pytest.raises(ds.InputError, match="`depth_magnitudes` converts"):
        small.load(depth_magnitudes=True)


@pytest.mark.parametrize(("column", "bit"), [("MASK", 2), ("T", 4096), ("FLAGS", 1)])
def test_a_mask_of_flag_bits_is_refused(small, tmp_path, column, bit):
    flags = (small.templates["DUST"] > 0) + (bit - 1.0) * (small.templates["DUST"] > 2)
    with pytest.raises(ds.InputError, match="1 in the pixels to keep"):
        small.load(mask=write_healpix(tmp_path / "m.fits", {column: flags}))


def test_a_mask_that_only_selects_leaves_the_coverage_to_the_templates(small, tmp_path):
    keep = small.templates["DUST"] < 1
    mask = write_healpix(tmp_path / "m.fits", {"MASK": 1.0 * keep}, extra_header=[("DSSELECT", True)])
    templates = write_healpix(tmp_path / "t.fits", small.templates | {"FRACAREA": np.full(len(keep), 0.5)})
    footprint = ds.load(small.counts_path, templates, mask=mask).footprint
    assert (len(footprint), set(footprint.coverage)) == (np.sum(keep & small.observed), {0.5})


def test_the_three_regions_of_desi_quasars(small, tmp_path):
    counts = write_healpix(tmp_path / "c.fits", {"COUNTS": np.nan_to_num(small.counts, nan=200)}, coord="C")
    templates = write_healpix(tmp_path / "t.fits", small.templates)
    regions = ds.load(counts, templates, regions="desi-qso").regions
    # The survey covers about 5,000 square degrees, with Stripe 82 and the Fornax cluster.
    assert len(regions["DES"]) * hp.nside2pixarea(NSIDE, degrees=True) == pytest.approx(5085, rel=0.02)
    for name, ra, dec in [("DES", 340, 0), ("DES", 54.6, -35.5), ("S", 340, -20), ("S", 150, 2), ("N", 180, 50)]:
        assert hp.ang2pix(NSIDE, ra, dec, lonlat=True) in regions[name]
    flags = {"ISNORTH": NORTH, "ISSOUTH": ~NORTH, "ISDES": DEC < -30}
    fitsio.write(tmp_path / "foot.fits", flags, header={"HPXNSIDE": NSIDE, "HPXNEST": False})
    regions = ds.load(counts, templates, regions=tmp_path / "foot.fits").regions
    np.testing.assert_array_equal(regions["S"], np.flatnonzero(~NORTH & (DEC >= -30)))
    np.testing.assert_array_equal(regions["DES"], np.flatnonzero(DEC < -30))
