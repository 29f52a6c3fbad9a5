from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from lensed import HEIGHT, Lensed

import darksignal_cli as ds
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.grading.slopes import examine_slopes
from darksignal_cli.grading.tracer.templates import template_signals


def audit(inputs, weights, **options):
    weighted = replace(inputs, weight_map=WeightMap("weights", weights))
    return ds.audit(weighted, advise=False, runner=ds.Runner(jobs=1), **options)


def with_noise(sky, size, seed=0):
    rng = np.random.default_rng(seed)
    return replace(sky, templates={k: v + size * rng.standard_normal(len(v)) for k, v in sky.templates.items()})


@pytest.mark.parametrize(("share", "holds"), [(0, False), (0.3, False), (3, True), (-3, True)])
def test_a_template_holds_signal_if_it_is_significant_and_matters(share, holds):
    sky = Lensed.draw().with_signal_in("DUST", share)
    dust, *others = template_signals(sky.inputs(), sky.tracer()).templates
    assert (dust.holds_signal, abs(dust.significance) > 4) == (holds, share != 0)
    assert not any(each.holds_signal for each in others)
    assert dust.signal_share == pytest.approx(share, rel=0.1, abs=0.2)


@pytest.mark.parametrize("traced", [True, False], ids=["tracer", "slopes"])
@pytest.mark.parametrize(("slope", "verdict"), [(0, "PASS"), (0.08, "INCONCLUSIVE")])
def test_leaving_a_template_out_passes_unless_it_also_traced_contamination(traced, slope, verdict):
    sky = Lensed.draw(slopes=(0.03, -0.03, slope)).with_signal_in("DEPTH", 2)
    careful = ds.correct(sky.inputs(), "linear", tracer=sky.tracer())
    assert careful.inputs.templates == ("DUST", "STARS")
    result = audit(sky.inputs(), careful.weights, tracer=sky.tracer() if traced else None)
    assert result.left_out == ("DEPTH",)
    assert (result.verdict == "PASS") == (verdict == "PASS")
    assert any(gate.id == "tracer.left_out" for gate in result.gates) == (slope > 0)


@pytest.mark.parametrize(("slope", "share"), [(0.05, 2), (-0.05, 2), (0.05, -2), (-0.05, -2)])
def test_signal_in_a_template_shows_in_its_slopes_with_either_sign(slope, share):
    sky = Lensed.draw(slopes=(0.03, -0.03, slope)).with_signal_in("DEPTH", share)
    found = examine_slopes(sky.inputs().survey)
    assert found.suspects == ("DEPTH",)
    assert found.templates[2].signal_share == pytest.approx(share, rel=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_curvature_make_no_suspects(seed):
    sky = Lensed.draw(seed, slopes=(0.08, -0.08, 0))
    curved = 1 + 0.08 * np.tanh(2 * sky.templates["DEPTH"] * sky.templates["DUST"])
    sky = replace(sky, counts=np.round(sky.counts * curved))
    for noise in (0, 0.5):
        found = examine_slopes(with_noise(sky, noise, seed).inputs().survey)
        assert found.suspects == ()
    # The noise does change the slopes, plainly.
    dust = found.templates[0]
    assert dust.slopes[0] - dust.slopes[-1] > 3 * np.hypot(dust.errors[0], dust.errors[-1])


def test_suspects_withhold_a_pass_at_any_scale_cut():
    sky = Lensed.draw(slopes=(0.03, -0.03, 0.05)).with_signal_in("DEPTH", 2)
    inputs = sky.inputs()
    result = audit(inputs, ds.correct(inputs).weights, lmin=30, blind=True)
    assert result.verdict != "PASS"
    assert [gate.verdict for gate in result.gates if gate.id == "slopes.change"] == ["INCONCLUSIVE"]
    assert result.slopes.suspects == ("DEPTH",)
    assert np.isnan([*result.slopes.templates[2].errors, result.slopes.templates[2].implied_erasure]).all()


def test_a_patch_with_too_few_scales_is_not_tested():
    sky = Lensed.draw()
    patch = replace(sky, counts=np.where(HEIGHT > 0.975, sky.counts, np.nan))
    assert examine_slopes(patch.inputs().survey).templates == ()


def test_the_real_surveys_slopes(catwise, lrg):
    assert examine_slopes(lrg.survey).suspects == ()
    result = audit(catwise, ds.correct(catwise).weights, lmin=30)
    assert (result.verdict, result.slopes.suspects) == ("INCONCLUSIVE", ("UNWISE_SOURCES",))
    assert "UNWISE_SOURCES" in result.reason


def test_regions_pool_their_slopes(catwise):
    """Neither side of this line shows the template's signal alone."""
    pole = hp.Rotator(coord=["C", "G"])([0, 0, 1])
    south = catwise.footprint.geometry.positions @ pole < np.sin(np.radians(-11))
    divided = replace(catwise, regions={"N": np.flatnonzero(~south), "S": np.flatnonzero(south)})
    weighted = replace(divided, weight_map=WeightMap("weights", ds.correct(divided, "linear").weights))
    result = ds.grade_parts(ds.audit, weighted, lmin=30, advise=False, runner=ds.Runner(jobs=1))
    assert [part.result.slopes.suspects for part in result.parts] == [("UNWISE_SOURCES",)] * 2


def test_a_region_outside_the_tracer_falls_back_on_its_slopes():
    sky = Lensed.draw()
    inputs = sky.inputs(1 / sky.selection)
    north = inputs.footprint.geometry.positions[:, 2] > 0
    divided = replace(inputs, regions={"N": np.flatnonzero(north), "S": np.flatnonzero(~north)})
    options = {"lmin": 10, "advise": False, "runner": ds.Runner(jobs=1)}
    parts = ds.grade_parts(ds.audit, divided, tracer=sky.tracer(mask=1.0 * (HEIGHT > 0)), **options).parts
    assert [(part.result.tracer is None, part.result.slopes is None) for part in parts] == [
        (False, True),
        (True, False),
    ]
    with pytest.raises(ds.InputError, match="too few"):
        ds.grade_parts(ds.audit, divided, tracer=sky.tracer(mask=1.0 * (abs(HEIGHT) < 0.2)), **options)
