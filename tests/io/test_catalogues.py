"""Catalogues against healpy's pixelisation and against planted weights."""

import tracemalloc

import fitsio
import healpy as hp
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NSIDE, write_healpix

import darksignal_cli as ds
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.io.catalogue.pixelise import _Totals
from darksignal_cli.io.formats import rows

PIXELS = 12 * NSIDE**2
HALVES = {"a.csv": slice(0, 9000), "b.parquet": slice(9000, None)}


def scatter(rng, count):
    """Uniform over Dec > 50°, about 1,400 pixels."""
    return {"RA": rng.uniform(0, 360, count), "DEC": np.degrees(np.arcsin(rng.uniform(0.766, 1, count)))}


def pixel_of(table, nside=NSIDE):
    return hp.ang2pix(nside, table["RA"], table["DEC"], lonlat=True)


def save(path, table):
    if path.suffix == ".fits":
        fitsio.write(path, table, clobber=True)
    else:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(pa.table(table), path)
    return path


class Sample:
    def __init__(self, small, folder):
        rng = np.random.default_rng(0)
        self.randoms, galaxies = scatter(rng, 100_000), scatter(rng, 30_000)
        kept = rng.random(30_000) < small.selection[pixel_of(galaxies)] / 1.3
        self.galaxies = {key: values[kept] for key, values in galaxies.items()} | {"Z": rng.uniform(0, 1, kept.sum())}
        self.imaging = 1 / small.selection[pixel_of(self.galaxies)]
        self.templates = write_healpix(folder / "t.fits", small.templates, coord="C")
        self.randoms_path = save(folder / "randoms.fits", self.randoms)

    def load(self, data, **options):
        return ds.load(data, self.templates, **{"randoms": self.randoms_path} | options)

    def counted(self, inputs, weights=None):
        return np.bincount(pixel_of(self.galaxies), weights, PIXELS)[inputs.footprint.geometry.pixels]


@pytest.fixture(scope="module")
def sample(small, tmp_path_factory):
    return Sample(small, tmp_path_factory.mktemp("catalogue"))


def assert_counts(inputs, expected):
    found = (1 + inputs.survey.values) * inputs.footprint.coverage
    np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), atol=1e-12)


@pytest.mark.parametrize("suffix", [".fits", ".parquet", ".csv"])
def test_every_format_in_any_case_and_in_chunks(sample, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 7001)
    galaxies = save(tmp_path / f"g{suffix}", {key.lower(): values for key, values in sample.galaxies.items()})
    for half in (0, 1):
        save(tmp_path / f"r{half}{suffix}", {key.title(): values[half::2] for key, values in sample.randoms.items()})
    inputs = sample.load(galaxies, randoms=tmp_path / "r?.*")
    randoms = np.bincount(pixel_of(sample.randoms), minlength=PIXELS)
    np.testing.assert_array_equal(inputs.footprint.geometry.pixels, np.flatnonzero(randoms))
    np.testing.assert_array_equal(inputs.survey.counts, sample.counted(inputs))
    full = 100_000 / (PIXELS * (1 - 0.766) / 2)
    np.testing.assert_allclose(inputs.footprint.coverage, randoms[randoms > 0] / full, rtol=0.01)
    assert sorted(file.role for file in inputs.files) == ["data", "randoms", "randoms", "template"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "\ufeffOur sample, with RA and DEC\r\n\r\nRA;DEC;Note\r\n",
            lambda ra, dec: f"{ra};{dec};a\r\n".replace(".", ","),
        ),
        ("# %ECSV 1.0\n# ---\n# datatype:\n# - {name: RA}\n# - {name: DEC}\nRA DEC\n", lambda ra, dec: f"{ra} {dec}\n"),
        ("#  RA  DEC\n# RA and DEC are in degrees\n", lambda ra, dec: f"  {ra}   {dec} \n"),
        ("# ra\tdec\n", lambda ra, dec: f"{ra}\t{dec}\n\n"),
        ('"RA", "DEC",,\n', lambda ra, dec: f'"{ra}", {dec},,\n,,,\n'),
    ],
)
def test_text_as_people_save_it(sample, tmp_path, header, row):
    text = header + "".join(map(row, sample.galaxies["RA"], sample.galaxies["DEC"]))
    (tmp_path / "g.csv").write_bytes(text.encode())
    inputs = sample.load(tmp_path / "g.csv")
    np.testing.assert_array_equal(inputs.survey.counts, sample.counted(inputs))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RA,DEC\n10,60\n11,\n", "object 2"),
        ("RA,DEC\n10,60\n#N/A,61\n", "object 2"),
        ("RA,DEC\n10,60\n11,x\n", "column DEC: row 2"),
        ("RA,DEC\n10,60\n11,95\n", "object 2"),
        ("RA,DEC\n10,60\n11,5,60,2\n", "Expected 2 columns"),
        ("RA,DEC\n10:20:30,+60:00:00\n", "10:20:30"),
        ("RA,DEC\n1.2,1.1\n", "in degrees"),
        ("RA,DEC\n", "g.csv"),
        ("RA,DEC\n,\n", "no rows with a position"),
        ("alpha,delta\n10,60\n", "`position_columns`"),
        ("RA,DEC,ra\n10,60,11\n", "two columns named RA"),
        ("RA,DEC,WEIGHT\n10,60,1.1\n", "`object_weight=WEIGHT`"),
        ("RA,DEC,WEIGHT_COMP\n10,60,-1\n", "not negative"),
        ("RA,DEC\n10,-60\n", "do not overlap"),
    ],
)
def test_doubtful_catalogues_are_refused(sample, tmp_path, text, cause):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(ds.InputError, match=cause):
        sample.load(tmp_path / "g.csv")


def test_each_surveys_completeness_weights_leave_its_imaging_weight_out(sample, tmp_path):
    rng, count = np.random.default_rng(1), len(sample.imaging)
    a, b, imaging = rng.integers(1, 3, count) * 1.0, rng.integers(1, 3, count) * 1.0, sample.imaging
    for columns, options, expected in [
        ({"WEIGHT": a * imaging, "WEIGHT_SYS": imaging}, {}, a),
        ({"WEIGHT_CP": a, "WEIGHT_NOZ": b, "WEIGHT_SYSTOT": imaging}, {}, a + b - 1),
        ({"WEIGHT_CP": a, "WEIGHT_NOZ": b + 0.1, "WEIGHT_SYSTOT": imaging}, {}, a * (b + 0.1)),
        ({"Weight comp": a, "weight-zfail": b}, {}, a * b),
        ({"WEIGHT": a, "F": b}, {"object_weight": "weight / f"}, a / b),
    ]:
        inputs = sample.load(save(tmp_path / "g.fits", sample.galaxies | columns), **options)
        assert_counts(inputs, sample.counted(inputs, expected))
        assert inputs.survey.density is None


def test_shot_noise_of_weights_and_randoms_reaches_the_mocks(sample, tmp_path):
    rng = np.random.default_rng(2)
    table = scatter(rng, 100_000)
    # In the east, one galaxy in four is observed, and stands for all four.
    east = table["RA"] < 180
    observed = ~east | (rng.random(len(east)) < 0.25)
    table = {k: v[observed] for k, v in (table | {"WEIGHT_COMP": 1 + 3.0 * east}).items()}
    inputs = sample.load(save(tmp_path / "g.fits", table))
    footprint, mock = (
        inputs.footprint,
        SurveySetup.of(inputs, ds.Assumptions(signal_sd=1e-4, contamination="none"), 0).world(0),
    )
    in_east, density = footprint.geometry.positions[:, 1] > 0, 100_000 / footprint.coverage.sum()
    for side, dispersion in ((in_east, 4 + 1), (~in_east, 1 + 1)):
        stated = inputs.noise * footprint.noise_scale[side]
        assert np.median(stated) * density == pytest.approx(dispersion, rel=0.02)
        for values in (inputs.survey.values, mock.survey.values):
            assert np.mean((footprint.coverage * values**2)[side]) * density == pytest.approx(dispersion, rel=0.2)


def test_a_mask_vetoes_objects_at_its_own_resolution(sample, tmp_path):
    mask = np.zeros(16 * PIXELS)
    mask[: 16 * 1200] = np.random.default_rng(3).random(16 * 1200) < 0.7
    galaxies = save(tmp_path / "g.fits", sample.galaxies)
    inputs = sample.load(galaxies, randoms=None, mask=write_healpix(tmp_path / "m.fits", {"MASK": mask}))
    np.testing.assert_array_equal(
        inputs.survey.counts, sample.counted(inputs, mask[pixel_of(sample.galaxies, 4 * NSIDE)])
    )
    np.testing.assert_allclose(inputs.footprint.coverage, hp.ud_grade(mask, NSIDE)[inputs.footprint.geometry.pixels])
    with pytest.raises(ds.InputError, match="`randoms` or `mask`"):
        sample.load(galaxies, randoms=None)
    with pytest.raises(ds.InputError, match="Lower `nside`"):
        sample.load(galaxies, nside=256)


def test_objects_are_rotated_into_the_templates_frame(sample, small, tmp_path):
    inputs = ds.load(save(tmp_path / "g.fits", sample.galaxies), small.templates_path, randoms=sample.randoms_path)
    turned = hp.Rotator(coord="CG")(sample.galaxies["RA"], sample.galaxies["DEC"], lonlat=True)
    expected = np.bincount(hp.ang2pix(NSIDE, *turned, lonlat=True), minlength=PIXELS)[inputs.footprint.geometry.pixels]
    assert np.abs(inputs.survey.counts - expected).sum() <= 6


def test_redshift_bins_keep_their_empty_pixels(sample, tmp_path):
    galaxies = save(tmp_path / "g.fits", sample.galaxies)
    bins = ds.load_bins(galaxies, sample.templates, randoms=sample.randoms_path, zbins=[0.1, 0.2, 1])
    assert list(bins) == ["z0.1-0.2", "z0.2-1"]
    thin = sample.counted(bins["z0.1-0.2"], (sample.galaxies["Z"] >= 0.1) & (sample.galaxies["Z"] < 0.2))
    np.testing.assert_array_equal(bins["z0.1-0.2"].survey.counts, thin)
    assert np.sum(thin == 0) > 100
    with pytest.raises(ds.InputError, match="several bins"):
        sample.load(galaxies, zbins="0,0.5,1")


def test_weights_of_objects_give_the_planted_map(sample, small, tmp_path):
    path = save(tmp_path / "g.fits", sample.galaxies | {"WEIGHT_SYS": sample.imaging})
    inputs = sample.load(None, weights=path, randoms=None)
    assert np.ptp(inputs.weight_map.values * small.selection[inputs.footprint.geometry.pixels]) < 1e-12
    assert inputs.weight_map.lost_variance == 0
    thin = sample.load(path, weights=path, zbins=[0, 0.1])
    assert len(thin.survey) == len(np.unique(pixel_of(sample.randoms)))
    ratio = sample.counted(thin, sample.imaging * (sample.galaxies["Z"] < 0.1))[thin.survey.counts > 0]
    assert np.ptp(ratio / (thin.survey.counts * thin.weight_map.values)[thin.survey.counts > 0]) < 1e-12


def test_variance_within_pixels_is_reported_as_lost(sample, tmp_path):
    weights = sample.imaging / np.random.default_rng(4).normal(1, 0.03, len(sample.imaging))
    weights[:2] = -1, np.nan
    path = save(tmp_path / "g.parquet", sample.galaxies | {"weight_systot": weights})
    found = sample.load(None, weights=path).weight_map
    assert found.lost_variance == pytest.approx(0.03**2, rel=0.05)
    assert found.invalid.startswith("1 objects")


def test_the_weights_of_randoms_are_not_audited(sample, tmp_path):
    shuffled = np.random.default_rng(5).choice(sample.imaging, len(sample.randoms["RA"]))
    with pytest.raises(ds.InputError, match="looks like randoms"):
        sample.load(None, weights=save(tmp_path / "r.fits", sample.randoms | {"WEIGHT_SYS": shuffled}))


def test_regions_come_from_a_column_of_the_randoms(sample, tmp_path):
    labelled = sample.randoms | {"PHOTSYS": np.where(sample.randoms["RA"] < 90, "N", "S")}
    randoms = save(tmp_path / "r.fits", labelled)
    inputs = sample.load(save(tmp_path / "g.fits", sample.galaxies), randoms=randoms, regions="photsys")
    ra = hp.pix2ang(NSIDE, inputs.footprint.geometry.pixels, lonlat=True)[0]
    np.testing.assert_array_equal(inputs.regions["N"], np.flatnonzero(ra < 90))
    np.testing.assert_array_equal(inputs.regions["S"], np.flatnonzero(ra > 90))


def test_memory_does_not_grow_with_the_rows(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 20_000)
    galaxies, peaks = save(tmp_path / "g.fits", sample.galaxies), []
    for copies in (1, 8):
        randoms = save(tmp_path / "r.fits", {key: np.tile(values, copies) for key, values in sample.randoms.items()})
        tracemalloc.start()
        sample.load(galaxies, randoms=randoms)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@given(st.lists(st.lists(st.integers(0, 30)), min_size=1))
def test_sums_do_not_depend_on_the_chunks(chunks):
    totals = _Totals()
    for chunk in chunks:
        totals.add(np.array(chunk, int), {"x": np.array(chunk) + 0.5})
    pixels, sums = totals.merged()
    flat = [pixel for chunk in chunks for pixel in chunk]
    assert dict(zip(pixels, sums["x"], strict=True)) == {pixel: flat.count(pixel) * (pixel + 0.5) for pixel in flat}


def test_a_bin_cuts_the_randoms_that_have_redshifts(sample, tmp_path):
    east = sample.randoms["RA"] < 180
    redshift = np.random.default_rng(6).random(len(east)) ** np.where(east, 2, 1)
    galaxies = save(tmp_path / "g.fits", sample.galaxies)
    for given_z, cuts in [(redshift, [redshift < 0.5, redshift >= 0.5]), (0 * redshift, [None, None])]:
        randoms = save(tmp_path / "r.fits", sample.randoms | {"Z": given_z})
        bins = ds.load_bins(galaxies, sample.templates, randoms=randoms, zbins=[0, 0.5, 1])
        for inputs, cut in zip(bins.values(), cuts, strict=True):
            expected = np.bincount(pixel_of(sample.randoms), cut, PIXELS)[inputs.footprint.geometry.pixels]
            assert np.ptp(inputs.footprint.coverage / expected) < 1e-12
    with pytest.raises(ds.InputError, match="has no redshifts, and the other"):
        sample.load(galaxies, randoms=[galaxies, sample.randoms_path], zbins=[0, 1])


def test_eboss_randoms_carry_the_completeness(sample, tmp_path):
    galaxies, completeness = save(tmp_path / "g.fits", sample.galaxies), 1 - 0.3 * (sample.randoms["RA"] < 90)
    folded = sample.randoms | {"WEIGHT_SYSTOT": completeness * np.random.default_rng(7).uniform(0.9, 1.1, 100_000)}
    footprint = sample.load(galaxies, randoms=save(tmp_path / "r.fits", folded | {"COMP_BOSS": completeness})).footprint
    expected = np.bincount(pixel_of(sample.randoms), completeness)[footprint.geometry.pixels]
    assert np.ptp(footprint.coverage / expected) < 1e-12
    with pytest.raises(ds.InputError, match="has no COMP_BOSS"):
        sample.load(galaxies, randoms=save(tmp_path / "r.fits", folded))


def test_no_object_serves_twice(sample, tmp_path):
    galaxies = save(tmp_path / "g.fits", sample.galaxies)
    rounded = save(tmp_path / "r.csv", {key: values[::-2].round(5) for key, values in sample.galaxies.items()})
    for randoms in (galaxies, rounded, [sample.randoms_path, rounded]):
        with pytest.raises(ds.InputError, match="is given as randoms, but shares"):
            sample.load(galaxies, randoms=randoms, nside=16)
    with pytest.raises(ds.InputError, match="counted twice"):
        sample.load([galaxies, rounded])


def test_caps_with_unequal_randoms_are_not_joined(sample, tmp_path):
    more = scatter(np.random.default_rng(8), 100_000)
    north = hp.Rotator(coord="CG")(more["RA"], more["DEC"], lonlat=True)[1] > 0
    randoms = [sample.randoms_path, save(tmp_path / "r.fits", {key: values[north] for key, values in more.items()})]
    galaxies = save(tmp_path / "g.fits", sample.galaxies)
    with pytest.raises(ds.InputError, match="`regions=caps`"):
        sample.load(galaxies, randoms=randoms)
    assert list(sample.load(galaxies, randoms=randoms, regions="caps").regions) == ["NGC", "SGC"]


def test_every_row_of_every_file_gets_its_own_weight(sample, tmp_path):
    blank = np.arange(len(sample.imaging)) % 1000 == 3
    table = {key: pa.array(sample.galaxies[key], mask=blank) for key in ("RA", "DEC")}
    paths = [save(tmp_path / name, {k: v[rows] for k, v in table.items()}) for name, rows in HALVES.items()]
    result = ds.correct(sample.load(paths[::-1]), "linear")
    assert ds.write_object_weights(tmp_path / "w.fits", result) == blank.sum()
    written, sky = fitsio.read(tmp_path / "w.fits"), np.full(PIXELS, np.nan)
    sky[result.pixels] = result.weights
    np.testing.assert_array_equal(written["WEIGHT_SYS"], np.where(blank, np.nan, sky[pixel_of(sample.galaxies)]))
    np.testing.assert_array_equal(written["ROW"] + 9000 * written["FILE"], np.arange(len(blank)))
    assert sample.load(None, weights=tmp_path / "w.fits").weight_map.invalid is None
