"""Files as other software wrote them, against the facts published with them."""

import healpy as hp
import numpy as np
import pytest

import darksignal_cli as ds


def test_bare_catwise_arrays_need_an_ordering_each(shared_data, catwise):
    counts, mask = (shared_data / "formats" / name for name in ("catwise_S22.npy", "S22_CatWISE_Mask_nside64.npy"))
    templates = shared_data / "catwise/templates.fits"
    for ordering, cause in [(None, "`ordering=nested`"), ("ring", "S22.npy=nested"), ("nested", "nside64.npy=ring")]:
        with pytest.raises(ds.InputError, match=cause):
            ds.load(counts, templates, mask=mask, ordering=ordering)
    survey = ds.load(counts, templates, mask=mask, ordering="nested", file_ordering={mask: "ring"}).survey
    np.testing.assert_array_equal(survey.counts, catwise.survey.counts)


def test_a_headerless_table_of_every_pixel_needs_only_its_ordering(shared_data):
    path = shared_data / "formats/stardens-128.fits"
    for ordering in (None, "ring"):
        with pytest.raises(ds.InputError, match="`ordering=nested`"):
            ds.load(None, path, ordering=ordering)
    footprint = ds.load(None, path, ordering="nested").footprint
    densest = footprint.geometry.positions[np.argsort(footprint.templates[:, 0])[-2000:]]
    assert np.median(np.abs(hp.Rotator(coord="CG")(densest.T)[2])) < 0.15


def test_redmapper_tables_and_healsparse_files_agree(shared_data):
    folder = shared_data / "formats"
    old, new = (
        ds.load(None, folder / "redmapper_dr8_depth_hs.fit", mask=folder / name).footprint
        for name in ("redmapper_dr8_mask.fit", "redmapper_dr8_mask_hs.fit")
    )
    assert (len(old), old.geometry.nside, old.template_names[:2]) == (4096, 2048, ("EXPTIME", "LIMMAG"))
    np.testing.assert_array_equal(old.geometry.pixels, new.geometry.pixels)


@pytest.mark.parametrize("name", ["G20.0", "G20.5"])
def test_quaia_selection_functions(shared_data, name):
    path = shared_data / f"quaia/selection_function_NSIDE64_{name}.fits"
    with pytest.raises(ds.InputError, match="`kind=selection`"):
        ds.load(None, shared_data / "quaia/templates.fits", weights=path)
    table, bare = (
        ds.load(None, shared_data / "quaia" / templates, weights=path, kind="selection", ordering="ring")
        for templates in ("templates.fits", "templates-npy")
    )
    selection = hp.read_map(path)
    assert np.ptp(table.weight_map.values * selection[selection > 0]) < 1e-9
    np.testing.assert_allclose(
        np.sort(table.footprint.templates), np.sort(bare.footprint.templates), rtol=1e-6, atol=1e-30
    )


def test_equatorial_dust_rotated_to_galactic_is_the_galactic_dust(shared_data, catwise):
    turned = ds.load(shared_data / "catwise/counts.fits", shared_data / "quaia/templates.fits", use_templates="dust")
    assert np.corrcoef(turned.footprint.templates[:, 0], catwise.footprint.templates[:, 0])[0, 1] > 0.97


def test_boss_weights_rise_with_the_stars(shared_data):
    folder = shared_data / "boss-cmass-south"
    inputs = ds.load(None, folder / "templates.fits", weights=folder / "galaxies.fits")
    assert "109,636 objects" in inputs.notes[0]
    weights = inputs.weight_map
    # Per object the correlation is 0.465; the mean over a pixel leaves out the variance within it.
    assert 0.465 < np.corrcoef(weights.values, inputs.footprint.templates[:, 0])[0, 1] < 0.6
    assert 0 < weights.lost_variance < np.var(1 / weights.values)
