"""`impact`, and `transfer` on several fields, against closed forms and truths planted with healpy."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from astropy.table import Table
from following import follow, printed
from scipy.optimize import least_squares
from support import smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli import Galaxies, Theory, impact

NSIDE, DENSITY = 16, 2000
X, Y, Z = DIRECTIONS = np.array(hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2)))
SEEN, ELL = np.abs(Z) > 0.3, np.arange(3 * NSIDE)
TEMPLATES = {f"T{n}": smooth_sky(np.random.default_rng(n), NSIDE, 4.0) for n in range(4)}
SELECTION = 1 + 0.04 * TEMPLATES["T0"] - 0.03 * TEMPLATES["T1"]
POWER = 1e-5 * (ELL > 0)
SPECTRUM = ds.Assumptions(spectrum=ds.Spectrum(ELL, POWER, pixelised=True))
DIPOLE = np.array([0.02, -0.015, 0.01])


def field(seed, power=POWER):
    ell, m = hp.Alm.getlm(ELL[-1])
    white = np.random.default_rng(seed).standard_normal(2 * len(ell)).view(complex)
    return hp.alm2map(np.where(m == 0, white.real, white / np.sqrt(2)) * np.sqrt(power[ell]), NSIDE)


def counts(signal, selection=SELECTION, seed=0):
    return np.where(SEEN, np.random.default_rng(seed).poisson(DENSITY * selection * (1 + signal)), np.nan)


def survey(signal, selection=SELECTION, **options):
    return ds.load(counts(signal, selection), TEMPLATES, ordering="ring", **options)


@pytest.fixture
def files(tmp_path):
    """Two bins that correlate at 0.8, in two regions of unequal density, and a tracer of the first."""
    first, level = field(1), np.where(Z > 0, 1.1, 0.9)
    bins = {"A": counts(first, SELECTION * level), "B": counts(0.8 * first + 0.6 * field(2), SELECTION * level, 1)}
    write_healpix(tmp_path / "bins.fits", bins, coord="G")
    write_healpix(tmp_path / "counts.fits", {"COUNTS": counts(first + DIPOLE @ DIRECTIONS)}, coord="G")
    write_healpix(tmp_path / "kappa.fits", {"KAPPA": 0.5 * first + 0.5 * field(3)}, coord="G")
    write_healpix(tmp_path / "regions.fits", {"REGION": 1.0 + (Z > 0)}, coord="G")
    write_healpix(tmp_path / "t.fits", TEMPLATES, coord="G")
    return ["--templates", "t.fits", "--method", "linear", "--jobs", 1, "--json", "-"]


def test_the_dipole_of_linear_regression_has_its_closed_forms():
    inputs = survey(field(1) + DIPOLE @ DIRECTIONS)
    result = impact(inputs, "linear", parameters="dipole", mocks=32)
    unit, design = DIRECTIONS.T[SEEN], np.column_stack([np.ones(SEEN.sum()), inputs.footprint.templates])
    left = unit - design @ np.linalg.lstsq(design, unit)[0]
    response = np.linalg.lstsq(np.column_stack([unit, design[:, 0]]), left)[0][:3]
    fit = least_squares(lambda p: (1 + unit @ p[:3]) * (1 + design @ p[3:]) - 1 - inputs.survey.values, np.zeros(8))
    assert np.linalg.eigvals(response).real.min() < 0.8
    np.testing.assert_allclose(result.dipole.response, response, atol=0.02)
    # The closed form is first order in the selection, and the second order is 0.05 × 0.027.
    np.testing.assert_allclose(result.dipole.debiased, fit.x[:3], atol=4e-4)
    assert np.all(np.abs(result.dipole.debiased - DIPOLE) < 3 * np.sqrt(np.diag(result.dipole.covariance)))
    assert result.verdict == "FAIL"
    assert impact(inputs, "linear", parameters="dipole", mocks=32, debiased=True).verdict == "PASS"


def regress_out_the_dipole(train, target, *, seed):
    def design(footprint):
        return np.column_stack([np.ones(len(footprint)), footprint.templates, footprint.geometry.positions])

    return design(target) @ np.linalg.lstsq(design(train.footprint), train.values)[0]


@pytest.mark.parametrize("debiased", [False, True])
def test_an_erased_dipole_fails_and_has_no_debiased_value(debiased):
    result = impact(survey(field(1)), regress_out_the_dipole, parameters="dipole", mocks=8, debiased=debiased)
    assert (result.verdict, result.dipole.debiased) == ("FAIL", None)


def test_the_amplitude_loses_one_mode_for_each_template():
    """On a whole sky with a flat spectrum, four templates take four of the 80 modes at ℓ ≤ 8."""
    inputs = ds.load(None, {f"T{n}": field(n, 1.0 * (ELL > 0) * (ELL <= 8)) for n in range(4)}, ordering="ring")
    found = impact(inputs, "linear", edges=[2, 9], mocks=120, assume=replace(SPECTRUM, density=1e6)).parameters
    assert found["amplitude"].bias.value == pytest.approx(-4 / 80, abs=0.012)
    assert found["amplitude"].slope.value == pytest.approx(1 - 4 / 80, abs=0.03)
    assert found["amplitude"].sigma == pytest.approx(np.sqrt(2 / 77), rel=0.2)


def test_a_derivative_equal_to_the_spectrum_is_the_amplitude(tmp_path):
    np.savetxt(tmp_path / "d.txt", np.column_stack([ELL, -2 * POWER]), header="ell dcl")
    inputs, assume = survey(field(1)), ds.Assumptions(spectrum=ds.Spectrum(ELL, POWER))
    amplitude = impact(inputs, "linear", mocks=16, assume=assume).parameters["amplitude"]
    mine = impact(inputs, "linear", derivatives={"mine": tmp_path / "d.txt"}, mocks=16, assume=assume).parameters[
        "mine"
    ]
    assert 1 - 2 * mine.measured == pytest.approx(amplitude.measured, abs=1e-3)
    assert -2 * mine.bias.value == pytest.approx(amplitude.bias.value, abs=1e-3)
    with pytest.raises(ds.InputError, match="cannot tell"):
        impact(inputs, "linear", parameters="amplitude", derivatives={"mine": tmp_path / "d.txt"}, assume=assume)


def test_contamination_left_in_the_data_fails_and_is_not_blamed_on_the_mocks():
    result = impact(survey(field(1)), "none", mocks=16, assume=SPECTRUM)
    amplitude = result.parameters["amplitude"]
    assert result.verdict == "FAIL"
    assert amplitude.missed.value == pytest.approx(amplitude.bias.value, rel=0.02)
    assert amplitude.measured - amplitude.bias.value == pytest.approx(1, abs=3 * amplitude.sigma)
    assert impact(survey(field(1)), "none", mocks=16, assume=SPECTRUM, debiased=True).verdict == "FAIL"


def test_fixed_weights_fail_if_they_absorbed_signal_and_not_if_they_are_perfect():
    signal = field(1)
    erasing, perfect = (
        impact(survey(signal, weights=1 / (SELECTION * (1 + share * signal)), kind="weight"), mocks=32, assume=SPECTRUM)
        for share in (0.2, 0.0)
    )
    found = erasing.parameters["amplitude"]
    assert (erasing.verdict, perfect.verdict) == ("FAIL", "PASS")
    assert found.bias.value == pytest.approx(0.8**2 - 1, abs=0.06)
    assert found.debiased.low < 1 < found.debiased.high


def test_a_large_fnl_is_fitted_with_the_whole_model():
    pytest.importorskip("pyccl")
    z = np.linspace(0, 2, 101)
    theory = Theory([Galaxies(z, np.exp(-0.5 * ((z - 0.8) / 0.15) ** 2), 2.0)])
    power = np.tensordot([1, 50, 50**2], theory.spectra(ELL[-1])[:, 0, 0], 1)
    result = impact(survey(field(4, power)), "linear", parameters="fnl", theory=theory, mocks=40)
    fnl, fit = result.parameters["fnl"], result.mocked.calibration.fit
    assert fnl.debiased.low < 50 < fnl.debiased.high < 100
    assert fnl.bias.value < 0 and fnl.slope.value < 1
    exact, zero = fit.signal(np.array([50.0])), np.zeros(1)
    assert fit.best(exact) == pytest.approx(50, abs=0.05)
    assert fit.projector(zero) @ (exact - fit.signal(zero)) > 70


def test_mocks_unlike_the_data_give_no_bias_and_no_pass(cli, files, tmp_path):
    hot = counts(field(1))
    hot[np.flatnonzero(SEEN)[[100, 900, 1500]]] *= 30
    write_healpix(tmp_path / "hot.fits", {"COUNTS": hot}, coord="G")
    ran = cli("impact", "hot.fits", *files, "--mocks", 8)
    assert (ran.status, ran.json["parameters"]["amplitude"]["debiased"]) == (3, None)
    assert ran.json["parameters"]["amplitude"]["bias"]["value"] is None and "tails" in ran.json["reason"]
    ran = cli("transfer", "hot.fits", *files, "--mocks", 8, "--out", "b.fits", "--sacc", "s.fits")
    assert ran.status == 3 and not (tmp_path / "s.fits").exists()
    assert all(np.isnan(Table.read("b.fits", hdu=hdu, mask_invalid=False)["BIAS"]).all() for hdu in (1, 2, 3))


def test_a_blind_run_shows_nothing_that_follows_the_true_dipole(cli, files, tmp_path):
    more = ["--parameter", "dipole", "--parameter", "amplitude", "--mocks", 8, "--junit", "j.xml", "--report", "r.html"]
    ran = cli("impact", "counts.fits", *files, *more, "--blind")
    assert ran.status in (0, 1, 3), ran.err
    assert [key for key, value in ran.json["dipole"].items() if value is not None] == ["response", "response_error"]
    assert all(each["measured"] is each["debiased"] is None for each in ran.json["parameters"].values())
    assert ran.json["parameters"]["amplitude"]["evaluated_at"] == 1
    assert ran.json["parameters"]["dipole"]["evaluated_at"] == pytest.approx(0.007)
    assert "dipole_x" in (tmp_path / "j.xml").read_text() and "Response of x" in (tmp_path / "r.html").read_text()


def test_bins_regions_and_a_tracer_reach_a_likelihood_together(cli, files):
    import sacc

    options = ["bins.fits", *files, "--bin-columns", "A,B", "--regions", "regions.fits", "--tracer", "kappa.fits"]
    outputs = ["--out", "b.fits", "--sacc", "s.fits", "--out-selection", "w.fits", "--deconvolve"]
    ran = cli("transfer", *options, "--edges", "2,5,12,33", "--mocks", 40, *outputs)
    assert ran.status == 0, ran.err
    cross = {(row["field_1"], row["field_2"], row["ell_min"]): row for row in ran.json["cross"]}
    assert cross["A", "B", 12]["signal"] / ran.json["bands"][2]["signal"] == pytest.approx(0.8, abs=0.12)
    lensing = cross["A", "tracer", 2]
    assert lensing["bias"] / lensing["signal"] == pytest.approx(ran.json["bands"][0]["transfer"] - 1, abs=0.06)
    assert lensing["transfer"] < 0.9

    store = sacc.Sacc.load_fits("s.fits")
    truths = {("A", "A"): 1, ("B", "B"): 1, ("A", "B"): 0.8, ("tracer", "A"): 0.5, ("tracer", "B"): 0.4}
    assert set(store.get_tracer_combinations()) == set(truths)
    residual, window = np.zeros(len(store.mean)), np.exp(-ELL * (ELL + 1) * hp.nside2pixarea(NSIDE) / (4 * np.pi))
    for pair, share in truths.items():
        rows = store.indices(tracers=pair)
        residual[rows] = store.mean[rows] - (share * POWER / window) @ store.get_bandpower_windows(rows).weight
    assert 3 < residual @ np.linalg.solve(store.covariance.dense, residual) < 40
    np.testing.assert_allclose(Table.read("b.fits", hdu="BANDS")["DECONVOLVED"], store.mean[:6])
    assert Table.read("w.fits", hdu="COVARIANCE")["COVARIANCE"].shape == (15, 15)
    draws = Table.read("w.fits", hdu="DRAWS_1")
    assert np.corrcoef(draws["WEIGHT_7"], 1 / SELECTION[draws["PIXEL"]])[0, 1] > 0.95

    found = cli("impact", *options, "--mocks", 16).json["parameters"]
    assert list(found) == ["amplitude_A", "amplitude_B", "cross_amplitude_A", "cross_amplitude_B"]


def test_shared_templates_correlate_bins_that_share_no_signal():
    bent = SELECTION + 0.03 * TEMPLATES["T2"] ** 2
    bins = {name: ds.load(counts(field(n), bent, n), TEMPLATES, ordering="ring") for n, name in enumerate("AB", 1)}
    shifts = [row for row in impact(bins, "linear", mocks=16).spectra if row.field_1 != row.field_2]
    assert max(row.missed_sigmas for row in shifts) > 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--parameter", "fnl"], "--nz"),
        (["--parameter", "sigma8"], "--derivative"),
        (["--bias", 2], "needs --nz"),
        (["--nz", "t.fits", "--bias", 2], "t.fits"),
        (["--derivative", "x"], "--derivative"),
        (["--max-bias", 0], "--max-bias"),
        (["--lmin", 1], "--parameter dipole"),
        (["--parameter", "dipole", "--lmax", 20], "dipole alone"),
        (["--contamination", "linear"], "With data"),
    ],
)
def test_bad_settings_exit_2(cli, files, arguments, message):
    ran = cli("impact", "counts.fits", *files, *arguments)
    assert ran.status == 2 and (message in ran.err or "[theory]" in ran.err)


def test_the_catwise_dipole_after_a_fit_to_ecliptic_latitude(shared_data):
    inputs = ds.load(*(shared_data / f"catwise/{n}.fits" for n in ("counts", "templates")), use_templates="ABS_ECL_LAT")
    x, y, z = impact(inputs, "linear", parameters="dipole", mocks=8).dipole.debiased
    assert np.linalg.norm([x, y, z]) == pytest.approx(0.0151, abs=1e-4)
    assert np.concatenate(hp.vec2ang(np.array([x, y, z]), lonlat=True)) == pytest.approx([237, 30], abs=0.7)


def test_the_advice_runs_as_printed(cli, files):
    options = [*files[:-2], "--mocks", 8]
    advice = printed(cli("impact", "counts.fits", *options, "--parameter", "dipole").out)
    assert any("--keep-modes dipole" in line for line in advice) and any("--debiased" in line for line in advice)
    advice += printed(cli("impact", *options, "--max-bias", 5).out)
    advice += printed(cli("transfer", "bins.fits", "--column", "A", *options, "--out", "b.fits").out)
    for line in advice:
        follow(cli, line, COUNTS="counts.fits")
