import json
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from faulty import FAULTS, faulty_survey
from following import follow, printed
from support import smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.audit.weights_tier import examine_weights

SCREEN = 30


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="module")
def faulty():
    return faulty_survey(7, *FAULTS, tail=("patchy", 0.05, 0.2))


def test_every_planted_fault_is_named_and_the_advice_reaches_a_pass(cli, faulty, tmp_path):
    ran = cli("vet", *faulty.write(tmp_path), "--json", "v.json")
    found = json.loads(Path("v.json").read_text())
    assert (ran.status, len(ran.out.splitlines()) <= SCREEN) == (0, True)
    assert [each["name"] for each in found["templates"] if each["holds_signal"]] == ["SOURCES"]
    worst = found["outliers"]["worst"][0]
    assert faulty.spoilt[hp.ang2pix(32, worst["longitude"], worst["latitude"], lonlat=True)]
    assert found["cost"]["dipole"]["kept_as_advised"][2] < 0.2 < 0.7 < found["cost"]["dipole"]["kept_now"][2]

    (script,) = printed(ran.out)
    assert "--regions caps" in script
    assert follow(cli, script)[-1].status == 0
    assert not np.any(hp.read_map("mask.fits")[faulty.spoilt] > 0)


def test_a_clean_survey_is_left_alone(tmp_path):
    result = ds.vet(faulty_survey(0).load(tmp_path))
    assert (result.findings, result.kept.all(), dict(result.changes)) == ((), True, {})


def test_each_template_has_the_figures_of_direct_fits(tmp_path):
    survey = faulty_survey(1)
    survey.templates["SOURCES"] = survey.templates["DUST"] + 0.3 * survey.templates["SOURCES"]
    inputs = survey.load(tmp_path)
    result, columns, values = ds.vet(inputs), inputs.footprint.templates, inputs.survey.values

    def left(target, design):
        design = np.column_stack([np.ones(len(target)), design])
        return np.var(target - design @ np.linalg.lstsq(design, target)[0])

    for i, each in enumerate(result.templates):
        others = np.delete(columns, i, axis=1)
        assert each.duplicated == pytest.approx(1 - left(columns[:, i], others) / columns[:, i].var())
        assert each.removes**2 == pytest.approx(left(values, others) - left(values, columns))
        assert each.trend**2 == pytest.approx(values.var() - left(values, columns[:, i]))
    assert result.templates[0].most_like == "SOURCES"
    spectrum, bands = result.parts[0].diagnosis.setup.recipe.spectrum, gate_bands(inputs.footprint.geometry)
    by_mocks = examine_weights(inputs.footprint, 1 + 0.01 * columns[:, 0], 0, spectrum, bands, 0).bands[0].forced_loss
    assert by_mocks.low - 0.005 < result.parts[0].forced_loss < by_mocks.high + 0.005


@pytest.mark.parametrize("coverage_from", ["a fine mask", "a coarse mask", "the templates"])
def test_the_mask_changes_no_density_in_the_pixels_that_it_keeps(cli, coverage_from):
    rng = np.random.default_rng(0)
    fraction = rng.choice([0, 0.5, 1, 1], 12 * (16 if coverage_from == "a coarse mask" else 32) ** 2)
    covered = hp.ud_grade(fraction, 32)
    counts = 1.0 * rng.poisson(100 * covered * np.exp(0.05 * smooth_sky(rng, slope=1.3)))
    counts[np.flatnonzero(covered)[500]] *= 40
    own = coverage_from == "the templates"
    write_healpix("t.fits", {"DUST": smooth_sky(rng)} | ({"FRACAREA": covered} if own else {}))
    write_healpix("counts.fits", {"COUNTS": counts})
    mask = None if own else write_healpix("own.fits", {"MASK": fraction})
    ran = cli(
        "vet",
        "counts.fits",
        "--templates",
        "t.fits",
        "--nside",
        16,
        "--out-mask",
        "m.fits",
        *([] if own else ["--mask", mask]),
    )
    assert ran.status == 0, ran.err
    before, after = (ds.load("counts.fits", "t.fits", mask=each, nside=16).survey for each in (mask, "m.fits"))
    kept = np.isin(before.geometry.pixels, after.geometry.pixels)
    assert list(np.flatnonzero(~kept)) == [before.values.argmax()]
    np.testing.assert_allclose(after.coverage, before.coverage[kept])
    np.testing.assert_allclose(after.density * (1 + after.values), before.density * (1 + before.values[kept]))


def test_bins_share_one_mask_and_a_step_within_a_region_divides_it(cli, tmp_path):
    stepped, hot = faulty_survey(2, "step", step=("G", 45, 0.15)), faulty_survey(2, "outliers")
    stepped.write(tmp_path)
    write_healpix("bins.fits", {"A": stepped.counts, "B": hot.counts}, coord="G")
    reading = "--templates", "templates.fits", "--bin-columns", "A,B"
    found = cli("vet", "bins.fits", *reading, "--regions", "caps", "--out-mask", "m.fits", "--json", "-").json
    assert [part["name"] for part in found["parts"]] == ["NGC A", "SGC A", "NGC B", "SGC B"]
    assert found["outliers"]["count"] == hot.spoilt.sum() == found["cost"]["masked_pixels"]
    assert "--mask m.fits --regions m.fits" in found["next_steps"][0]
    loaded = ds.load("bins.fits", "templates.fits", column="A", mask="m.fits", regions="m.fits")
    height = loaded.footprint.geometry.positions[:, 2]
    assert sorted(loaded.regions) == ["NGC_NORTH", "NGC_SOUTH", "SGC"]
    assert np.degrees(np.arcsin(height[loaded.regions["NGC_NORTH"]].min())) == pytest.approx(45, abs=2)


def test_a_blind_run_shows_the_faults_and_no_clustering(cli, faulty, tmp_path):
    found = cli("vet", *faulty.write(tmp_path), "--blind", "--json", "-", "--report", "v.html").json
    (part,) = found["parts"]
    assert (len(found["findings"]), part["dipole"], found["outliers"]["variance_share"]) == (4, None, None)
    assert [step["error"] for step in part["steps"]] == [None]
    assert {row["signal_ratio"]["value"] for row in part["resemblance"]["bands"]} == {None}
    assert "before and after" not in Path("v.html").read_text()


def test_bad_requests_are_refused_before_any_work(cli, small):
    assert "also an input" in cli("vet", *small.arguments, "--out-mask", small.counts_path).err
    assert cli("vet", *small.arguments, "--out-mask", "m.csv").status == 2
    with pytest.raises(ds.InputError, match="no map to vet"):
        ds.vet(ds.load(None, small.templates_path))


def test_on_catwise_planck_flags_the_source_counts_alone(catwise, shared_data):
    result = ds.vet(catwise, tracer=ds.load_tracer(shared_data / "planck/kappa.fits"))
    assert [each.name for each in result.templates if each.holds_signal] == ["UNWISE_SOURCES"]
    assert result.parts[0].diagnosis.step is None
    np.testing.assert_allclose(result.cost.dipole.kept_now, [0.39, 0.94, 0.97], atol=0.01)
