"""One map saved in many ways is read as the same map."""

import gzip

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds


def assert_same(inputs, reference, tolerance=1e-12):
    np.testing.assert_array_equal(inputs.footprint.geometry.pixels, reference.footprint.geometry.pixels)
    np.testing.assert_allclose(inputs.survey.values, reference.survey.values, atol=tolerance)
    np.testing.assert_allclose(inputs.footprint.templates, reference.footprint.templates, atol=tolerance)


def test_reads_what_healpy_wrote(small):
    inputs = small.load()
    np.testing.assert_array_equal(inputs.footprint.geometry.pixels, np.flatnonzero(small.observed))
    np.testing.assert_array_equal(inputs.survey.counts, small.counts[small.observed])
    np.testing.assert_array_equal(inputs.footprint.templates[:, 1], small.templates["STARS"][small.observed])
    assert inputs.footprint.template_names == ("DUST", "STARS", "DEPTH")


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_layout_gives_the_same_survey(small, tmp_path, nest, partial, dtype):
    counts = write_healpix(tmp_path / "c.fits", {"counts": small.counts}, nest=nest, partial=partial, dtype=dtype)
    templates = write_healpix(tmp_path / "t.fits", small.templates, nest=not nest, dtype=dtype)
    assert_same(ds.load(counts, templates), small.load(), 1e-6)


def test_gzip_lower_case_cards_and_a_sentinel_cast_from_float32(small, tmp_path):
    with fits.open(write_healpix(tmp_path / "c.fits", {"COUNTS": small.counts}, nest=True)) as file:
        file[1].header["ORDERING"] = "nest"
        file[1].data["COUNTS"] = file[1].data["COUNTS"].astype(np.float32)
        file.writeto(tmp_path / "cast.fits")
    (tmp_path / "c.fits.gz").write_bytes(gzip.compress((tmp_path / "cast.fits").read_bytes()))
    assert_same(ds.load(tmp_path / "c.fits.gz", small.templates_path), small.load())


def test_arrays_match_files(small):
    assert_same(ds.load(small.counts, small.templates, ordering="ring"), small.load())
    pixels = np.random.default_rng(0).permutation(np.flatnonzero(small.observed))
    templates = [values[pixels] for values in small.templates.values()]
    partial = ds.load(
        small.counts[pixels], templates, pixels=hp.ring2nest(NSIDE, pixels), nside=NSIDE, ordering="nested"
    )
    assert_same(partial, small.load())


def test_one_file_may_hold_data_and_templates(small, tmp_path):
    path = write_healpix(tmp_path / "all.fits", {"LRG": small.counts, **small.templates})
    assert_same(ds.load(path, path, column="lrg"), small.load())


def test_unnamed_templates_take_their_files_names(small, tmp_path):
    for name, values in small.templates.items():
        hp.write_map(tmp_path / f"{name}.fits", values, dtype=float)
    inputs = ds.load(small.counts_path, [tmp_path / f"{name}.fits" for name in small.templates])
    assert inputs.footprint.template_names == tuple(sorted(small.templates))


def test_degrading_sums_counts_and_averages_coverage_and_templates(small, tmp_path):
    coverage = np.random.default_rng(1).uniform(0.2, 1.02, len(small.counts))
    counts = write_healpix(tmp_path / "c.fits", {"COUNTS": small.counts, "FRACAREA": coverage})
    inputs = ds.load(counts, small.templates_path, nside=NSIDE // 2)

    def total(values):
        children = hp.reorder(np.where(small.observed, values, 0), r2n=True).reshape(-1, 4)
        return hp.reorder(children.sum(axis=1), n2r=True)[inputs.footprint.geometry.pixels]

    np.testing.assert_allclose(inputs.survey.counts, total(small.counts))
    np.testing.assert_allclose(inputs.footprint.coverage, total(coverage) / 4)
    np.testing.assert_allclose(
        inputs.footprint.templates[:, 0], total(coverage * small.templates["DUST"]) / total(coverage)
    )


def test_a_finer_byte_mask_becomes_fractional_coverage(small, tmp_path):
    mask = (smooth_sky(np.random.default_rng(2), 32 * NSIDE, lmax=30) > -1).astype(np.uint8)
    hp.write_map(tmp_path / "mask.fits", mask, dtype=np.uint8)
    footprint = small.load(mask=tmp_path / "mask.fits").footprint
    np.testing.assert_allclose(footprint.coverage, hp.ud_grade(mask.astype(float), NSIDE)[footprint.geometry.pixels])


def test_a_coverage_given_twice_is_applied_once(small, tmp_path):
    coverage = np.full(len(small.counts), 0.5)
    counts = write_healpix(tmp_path / "c.fits", {"COUNTS": small.counts, "FRACAREA": coverage})
    mask = write_healpix(tmp_path / "m.fits", {"T": coverage})
    assert set(ds.load(counts, small.templates_path, mask=mask).footprint.coverage) == {0.5}


def test_coarser_templates_are_repeated(small, tmp_path):
    coarse = hp.ud_grade(small.templates["DUST"], NSIDE // 2)
    inputs = ds.load(small.counts_path, write_healpix(tmp_path / "t.fits", {"DUST": coarse}))
    np.testing.assert_allclose(inputs.footprint.templates[:, 0], hp.ud_grade(coarse, NSIDE)[small.observed])
    assert any("repeated at Nside 32" in note for note in inputs.notes)


def test_empty_pixels_are_data(small):
    sparse = np.where(small.observed, np.random.default_rng(3).poisson(0.3, len(small.counts)), np.nan)
    assert len(ds.load(sparse, small.templates, ordering="ring").survey) == small.observed.sum()


def test_contrasts_and_weighted_counts_are_not_taken_for_poisson(small):
    reference = small.load().survey
    for data in (small.counts / np.nanmean(small.counts) - 1, small.counts * 1.37):
        survey = ds.load(data, small.templates, ordering="ring").survey
        np.testing.assert_allclose(survey.values, reference.values, atol=1e-12)
        assert survey.density is None


def test_constant_and_duplicate_templates_are_left_out(small):
    extra = {"FLAT": np.full(len(small.counts), 3.0), "COPY": 5 - 2 * small.templates["DUST"]}
    inputs = ds.load(small.counts, small.templates | extra, ordering="ring")
    assert_same(inputs, small.load())
    assert "FLAT: it is constant" in " ".join(inputs.notes)
    assert "COPY: it duplicates DUST" in " ".join(inputs.notes)


def test_flat_images_and_cubes(tmp_path):
    rng = np.random.default_rng(4)
    cube, image = rng.normal(size=(3, 20, 30)), rng.normal(size=(20, 30))
    image[3, 4] = np.nan
    fits.writeto(tmp_path / "d.fits", image.astype(">f8"))
    fits.writeto(tmp_path / "t.fits", cube)
    inputs = ds.load(tmp_path / "d.fits", tmp_path / "t.fits")
    np.testing.assert_array_equal(inputs.footprint.geometry.image(inputs.survey.values), image)
    np.testing.assert_array_equal(inputs.footprint.templates, cube[:, np.isfinite(image)].T)
    assert not inputs.footprint.geometry.periodic
    assert not inputs.survey.multiplicative


def test_a_mislabelled_ordering_is_refused_until_the_user_settles_it(small, tmp_path):
    path = write_healpix(tmp_path / "t.fits", small.templates, nest=True)
    fits.setval(path, "ORDERING", value="RING", ext=1)
    with pytest.raises(ds.InputError, match=r"t\.fits: Its header says RING, but it is far smoother as NESTED"):
        ds.load(small.counts_path, path)
    assert_same(ds.load(small.counts_path, path, ordering="nested"), small.load())


def test_a_table_without_a_header_needs_nside_and_ordering(small, tmp_path):
    pixels = np.flatnonzero(small.observed)
    Table({"pixel": pixels, "counts": small.counts[pixels]}).write(path := tmp_path / "c.fits")
    with pytest.raises(ds.InputError, match="`nside`"):
        ds.load(path, small.templates_path)
    with pytest.raises(ds.InputError, match="`ordering=ring`"):
        ds.load(path, small.templates_path, nside=NSIDE)
    assert_same(ds.load(path, small.templates_path, nside=NSIDE, ordering="ring"), small.load())


def test_the_real_maps_match_their_published_facts(catwise, lrg):
    assert (len(catwise.survey), catwise.survey.counts.sum()) == (24_307, 1_621_329)
    span = catwise.footprint.span
    assert span.variance(span.project(catwise.survey.values)) / span.variance(catwise.survey.values) == pytest.approx(
        0.0313, abs=1e-4
    )
    assert (len(lrg.survey), lrg.survey.counts.sum(), np.sum(lrg.survey.counts == 0)) == (45_409, 640_233, 945)


@pytest.mark.parametrize("name", ["wmap_V_iqu.fits", "wmap_masked_fortran.fits", "../boss-cmass-south/templates.fits"])
def test_other_programs_files_match_healpy(shared_data, name):
    footprint = ds.load(None, shared_data / "formats" / name).footprint
    expected = hp.read_map(shared_data / "formats" / name, field=None)[:, footprint.geometry.pixels]
    np.testing.assert_array_equal(footprint.templates, expected.T)
