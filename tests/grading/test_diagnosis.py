import healpy as hp
import numpy as np
import pytest
from faulty import faulty_survey

import darksignal_cli as ds
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.diagnosis import chance as chances
from darksignal_cli.grading.diagnosis.chance import Chance
from darksignal_cli.grading.diagnosis.diagnose import Diagnosis
from darksignal_cli.grading.diagnosis.masking import extreme_leverage, safe_threshold
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.fields import GaussianField


def diagnosed(survey, folder):
    return Diagnosis(SurveySetup.of(survey.load(folder), None, 0), ds.Gates())


@pytest.mark.parametrize("kind", ["sphere", "coarsened", "flat"])
def test_the_scatter_of_a_sum_is_that_of_mocks(kind, monkeypatch):
    monkeypatch.setattr(chances, "COARSE_NSIDE", 8 if kind == "coarsened" else 16)
    geometry = Flat((32, 32), np.arange(1024), True) if kind == "flat" else Sphere(16, np.arange(2000))
    rng, count = np.random.default_rng(0), len(geometry.pixels)
    spectrum, noise = Spectrum.power_law(geometry, 2, 3).with_sd(geometry, 1), rng.uniform(0.2, 2, count)
    patterns = np.array([np.arange(count) < 300, np.cos(np.arange(count) / 200)], float)
    field = GaussianField.of(geometry, spectrum)
    maps = [field(rng) + np.sqrt(noise) * rng.standard_normal(count) for _ in range(1000)]
    chance = Chance.of(geometry, spectrum, noise)
    np.testing.assert_allclose(np.diag(chance.covariance(patterns)), np.var(maps @ patterns.T, axis=0), rtol=0.2)
    labels, values = np.arange(count) // 300, rng.uniform(1, 2, count)
    parts = [values * (labels == label) for label in np.unique(labels)]
    np.testing.assert_allclose(chance.covariance_of_parts(np.arange(count), labels, values), chance.covariance(parts))
    excess = [chance.band_excess(each, np.ones(count), 10) for each in maps[:200]]
    assert np.mean(excess) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("step", "regions"), [(("G", 0, 0.12), "caps"), (("C", 25, -0.1), None)])
def test_a_planted_step_is_found_where_it_is(step, regions, tmp_path):
    diagnosis = diagnosed(faulty_survey(2, "step", step=step), tmp_path)
    found, geometry = diagnosis.step, diagnosis.setup.footprint.geometry
    assert found.regions == regions
    assert abs(found.size - step[2]) < 3 * found.error
    height = hp.Rotator(coord=["G", step[0]])(geometry.positions.T)[2]
    assert np.mean(found.side_of(geometry) != (height > np.sin(np.radians(step[1])))) < 0.005
    assert diagnosis.kept.all()


def test_a_dipole_as_large_as_a_step_is_no_step(tmp_path):
    diagnosis = diagnosed(faulty_survey(2, dipole=0.1), tmp_path)
    assert diagnosis.faults() == []


def test_a_patchy_tail_is_masked_with_little_else(tmp_path):
    survey = faulty_survey(4, "tail", tail=("patchy", 0.05, 0.2))
    diagnosis = diagnosed(survey, tmp_path)
    assert [(tail.template, tail.side) for tail in diagnosis.tails] == [("STARS", "above")]
    assert not diagnosis.kept[survey.spoilt[diagnosis.setup.footprint.geometry.pixels]].any()
    assert diagnosis.area_lost < 0.09


def test_leverage_is_the_hat_matrix_of_a_weighted_fit():
    rng = np.random.default_rng(1)
    templates, coverage = rng.standard_t(2, (1500, 3)), rng.uniform(0.3, 1, 1500)
    design = np.column_stack([np.ones(1500), templates]) * np.sqrt(coverage)[:, None]
    hat = np.diag(design @ np.linalg.pinv(design))
    flagged = extreme_leverage(ds.Footprint(Sphere(16, np.arange(1500)), templates, ("A", "B", "C"), coverage))
    assert flagged.any()
    np.testing.assert_array_equal(flagged, hat > 20 * hat.mean())


def test_masking_outliers_is_held_within_the_gate(tmp_path):
    """Many pixels just at the threshold are masked where the signal is high, and kept where it is low."""
    survey = faulty_survey(5)
    rng, count = np.random.default_rng(0), len(survey.counts)
    survey.counts[:] = np.round(survey.counts * np.where(rng.random(count) < 0.02, rng.uniform(1.4, 2.4, count), 1))
    fitted = diagnosed(survey, tmp_path).fitted
    threshold, erased = safe_threshold(fitted.setup, fitted.correction.corrected, 1.0)
    # A signal s carries the share 0.02·t·s of the pixels over the threshold t, and each takes t − 1 with it.
    least = 1 + np.quantile(fitted.correction.corrected[fitted.outliers.rows], 0.05)
    assert (threshold, erased) == (6, pytest.approx(0.02 * least * (least - 1), rel=0.4))
    raised, within = safe_threshold(fitted.setup, fitted.correction.corrected, erased / 2)
    assert (raised > 6, within <= erased / 2) == (True, True)
