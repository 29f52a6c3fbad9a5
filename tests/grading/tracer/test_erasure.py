import json
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from lensed import ELL, HEIGHT, NSIDE, POWER, Lensed, harmonics, high_passed, in_pixels
from support import write_healpix

import darksignal_cli as ds
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.grading.tracer.erasure import chance_losses, erased_shares
from darksignal_cli.grading.tracer.measurement import TracerMeasurement

CROSS = ds.Spectrum(ELL, POWER)


@pytest.fixture(scope="module")
def sky():
    return Lensed.draw()


def audit(inputs, tracer, *method, **options):
    return ds.audit(inputs, *method, tracer=tracer, advise=False, runner=ds.Runner(jobs=1), **options)


def covers(estimate, truth):
    return estimate.low < truth < estimate.high


def test_intervals_cover_a_planted_share():
    covered = []
    for seed in range(20):
        sky = Lensed.draw(seed, slopes=(0.1, 0.05, -0.05))
        inputs = sky.inputs(sky.erasing(0.1))
        rows = erased_shares(TracerMeasurement.of(inputs, sky.tracer()), inputs.weight_map.values, np.zeros(4), 0.05)
        covered += [covers(row.erased, 0.1) for row in rows[1:3]]
        assert rows[2].erased.high - rows[2].erased.low < 0.06
    assert np.mean(covered) > 0.85


def test_the_chance_loss_is_linear_regressions_on_mocks(sky):
    inputs, rng = sky.inputs(), np.random.default_rng(0)
    footprint, measured = inputs.footprint, TracerMeasurement.of(inputs, sky.tracer(mask=1.0 * (HEIGHT < 0.9)))
    design, sums = np.column_stack([np.ones(len(footprint)), footprint.templates]), 0
    for _ in range(300):
        signal = hp.alm2map(harmonics(rng), NSIDE)[footprint.geometry.pixels]
        fit, own = measured.cross.modes(
            np.array([design @ np.linalg.lstsq(design, signal)[0], signal])[:, measured.rows]
        )
        sums += np.array([measured.band_sums(fit * own), measured.band_sums(own**2)])
    closed = chance_losses(measured, footprint, CROSS.at(footprint.geometry.mode_scales))
    assert closed[0] > 0.02
    assert closed[:3] == pytest.approx(sums[0] / sums[1], rel=0.2, abs=1e-4)


@pytest.mark.parametrize("data", [True, False], ids=["counts", "cross-spectrum"])
@pytest.mark.parametrize(("share", "verdict"), [(0, "PASS"), (0.12, "FAIL"), (-0.12, "FAIL"), (0.05, "not PASS")])
def test_verdicts(sky, data, share, verdict):
    result = audit(sky.inputs(sky.erasing(share), data), sky.tracer(cross_cl=None if data else CROSS), lmin=10)
    assert result.verdict != "PASS" if verdict == "not PASS" else result.verdict == verdict
    assert result.tracer.erased.value == pytest.approx(share, abs=0.015)
    assert ("cross-correlation only" in result.reason) == (verdict == "PASS" and not data)


def test_a_cross_spectrum_goes_through_the_filter_and_the_pixels(sky, tmp_path):
    beam = hp.gauss_beam(np.radians(3), len(ELL) - 1)
    kappa = in_pixels(hp.Rotator(coord=["G", "C"]).rotate_alm(hp.almxfl(sky.alm, beam)))
    np.savetxt(tmp_path / "beam.txt", np.column_stack([ELL, beam]))
    tracer = sky.tracer(kappa, 1.0 * (HEIGHT < 0.6), frame="equatorial", cross_cl=CROSS, filter=tmp_path / "beam.txt")
    found = audit(sky.inputs(sky.erasing(0.3), data=False), tracer, lmin=30).tracer
    assert found.erased.value == pytest.approx(0.3, rel=0.08)


def test_an_impossible_cross_spectrum_gives_no_pass(sky):
    result = audit(sky.inputs(sky.erasing(0.12), data=False), sky.tracer(cross_cl=CROSS.scaled(100)), lmin=10)
    assert result.verdict == "INCONCLUSIVE"
    assert "larger" in result.reason


def test_scales_without_power_block_a_pass_only_on_the_tracer_alone(sky):
    kappa, alone = high_passed(sky.kappa, 10), sky.inputs(1 / sky.selection, data=False)
    result = audit(alone, sky.tracer(kappa, cross_cl=CROSS))
    assert [row.verdict for row in result.bands] == ["INCONCLUSIVE", "PASS", "PASS"]
    assert (result.verdict, result.tracer.untested[0].high) == ("INCONCLUSIVE", 10)
    assert audit(alone, sky.tracer(kappa, cross_cl=CROSS), lmin=10).verdict == "PASS"
    assert audit(sky.inputs(1 / sky.selection), sky.tracer(kappa)).verdict == "PASS"


def test_linear_regressions_own_erasure_is_no_excuse(sky):
    holding = Lensed.draw(slopes=(0.03, -0.03, 0.05)).with_signal_in("DEPTH", 3)
    weights = np.ones(len(HEIGHT))
    fitted = ds.correct(holding.inputs(), "linear")
    weights[fitted.pixels] = fitted.weights
    for data in (True, False):
        tracer = holding.tracer(cross_cl=None if data else CROSS)
        result = audit(holding.inputs(weights, data), tracer, fitted_on_these_templates=True)
        assert (result.verdict, result.tracer.holding) == ("FAIL", ("DEPTH",))


def test_a_declared_foreground_makes_a_correlation_inconclusive(sky):
    rng = np.random.default_rng(5)
    dust = sky.templates["DUST"] + 0.5 * rng.standard_normal(len(HEIGHT))
    dusty = replace(sky, templates=sky.templates | {"DUST": dust}, selection=sky.selection + 0.06 * dust)
    inputs, kappa = dusty.inputs(1 / dusty.selection, data=False), sky.kappa + 0.05 * dust
    assert audit(inputs, sky.tracer(kappa, cross_cl=CROSS), lmin=30).verdict == "FAIL"
    declared = sky.tracer(kappa, cross_cl=CROSS, foregrounds="dust")
    result = audit(inputs, declared, lmin=30)
    assert (result.verdict, result.tracer.holding) == ("INCONCLUSIVE", ())
    assert "foregrounds (DUST)" in result.reason
    assert audit(dusty.inputs(dusty.erasing(0.3), data=False), declared, lmin=30).verdict == "FAIL"


def test_a_tracer_of_nothing_gives_no_pass(sky):
    unrelated = sky.tracer(sky.kappa[::-1])
    result = audit(sky.inputs(1 / sky.selection), unrelated, lmin=10)
    assert result.verdict == "INCONCLUSIVE"
    assert "does not correlate" in result.reason
    with pytest.raises(ds.InputError, match="does not correlate"):
        ds.correct(sky.inputs(), tracer=unrelated)


def test_refusals(sky):
    with_data, alone = sky.inputs(1 / sky.selection), sky.inputs(1 / sky.selection, data=False)
    for inputs, tracer, message in [
        (alone, sky.tracer(), "tracer_cross_cl"),
        (with_data, sky.tracer(cross_cl=CROSS), "give one"),
        (alone, sky.tracer(cross_cl=CROSS, frame=None), "state no frame"),
        (with_data, sky.tracer(sky.counts), "data itself"),
        (with_data, sky.tracer(foregrounds="DUTS"), "Did you mean DUST"),
        (with_data, "kappa.fits", "load_tracer"),
    ]:
        with pytest.raises(ds.InputError, match=message):
            audit(inputs, tracer)


def test_a_method_can_fail_but_not_pass_weights_with_no_data(sky):
    def overfit(survey, footprint, seed):
        return 0.5 * survey.values

    inputs = sky.inputs(1 / sky.selection, data=False)
    failed, sound = (audit(inputs, None, method, mocks=16, lmin=30) for method in (overfit, "linear"))
    assert (failed.verdict, sound.verdict, sound.tier) == ("FAIL", "INCONCLUSIVE", 1)
    assert any(gate.source == "fitted" for gate in failed.gates)


def test_the_command_line_with_regions_blind_and_a_report(sky, cli, tmp_path):
    sky.write(tmp_path, np.where(HEIGHT > 0, sky.erasing(0.2), 1 / sky.selection))
    write_healpix(tmp_path / "bare.fits", {"T": sky.kappa})
    write_healpix(tmp_path / "halves.fits", {"REGION": 1.0 + (HEIGHT > 0)}, coord="G")
    start = ["audit", "w.fits", "--templates", "t.fits", "--jobs", 1, "--lmin", 10]
    bare = ["--tracer", "bare.fits", "--file-frame", "bare.fits=galactic", "--tracer-cross-cl", "cross.txt"]
    ran = cli(*start, *bare, "--regions", "halves.fits", "--json", "-")
    south, north = (part["result"]["tracer"] for part in ran.json["parts"])
    assert ran.status == 1
    assert (south["erased"]["value"], north["erased"]["value"]) == pytest.approx((0, 0.2), abs=0.04)
    assert {"tracer", "cross-spectrum"} <= {file["role"] for file in ran.json["provenance"]["files"]}

    ran = cli(
        *start, "--data", "counts.fits", "--tracer", "kappa.fits", "--blind", "--json", "b.json", "--report", "b.html"
    )
    blind = json.loads((tmp_path / "b.json").read_text())
    shown = [blind["tracer"]["erased"], *(row["erased"] for row in blind["tracer"]["bands"])]
    shown += [gate["estimate"] for gate in blind["gates"] if gate["id"] == "tracer.erased"]
    assert (ran.status, blind["tracer"]["detection"]) == (1, None)
    assert {value for each in shown for value in each.values()} == {None}
    assert "Cross-spectra" not in (tmp_path / "b.html").read_text()

    assert "needs --tracer" in cli(*start, "--tracer-mask", "kappa.fits").err
    assert cli(*start, *bare, "--json", "bare.fits").status == 2


def test_catwise_with_planck(catwise, shared_data):
    planck = ds.load_tracer(shared_data / "planck/kappa.fits")
    careful = ds.correct(catwise, "linear", tracer=planck)
    assert careful.tracer.holding == ("UNWISE_SOURCES",)
    for weights, shares in ((careful.weights, [0.01, 0.003]), (ds.correct(catwise, "linear").weights, [0.12, 0.08])):
        found = audit(replace(catwise, weight_map=WeightMap("weights", weights)), planck).tracer
        assert [row.erased.value for row in found.bands[1:]] == pytest.approx(shares, abs=0.005)
        assert found.untested[0].high == 8
        # The ringing of the tracer's mask follows the selection.
        assert found.bands[0].as_stored - found.bands[0].erased.value > 0.15
