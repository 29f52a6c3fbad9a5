"""The audit's advice, and its report."""

import numpy as np
import pytest
from faulty import faulty_survey
from following import follow, printed
from support import smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.core.advice import Advice, Command
from darksignal_cli.grading.audit.next_steps import NOTHING_HELPS
from darksignal_cli.grading.diagnosis.remedy import ADVISED_MASK, input_changes, joint_steps, remedy_commands
from darksignal_cli.reports.audit import audit_document
from darksignal_cli.reports.document import Table

SCREEN = 24


def audit_of_default_weights(survey, folder, **options):
    ds.correct(survey.load(folder)).write(folder / "w.fits")
    return ds.audit(survey.load(folder, weights=folder / "w.fits"), **options)


def test_default_weights_on_a_stepped_map_are_not_simply_made_again(cli, tmp_path):
    survey = faulty_survey(1, "step", nside=16, step=("C", 0, 0.2))
    ds.correct(survey.load(tmp_path)).write("w.fits")
    ran = cli("audit", "w.fits", "--data", *survey.write(tmp_path), "--jobs", 1)
    assert (ran.status != 0, len(ran.out.splitlines()) <= SCREEN) == (True, True)
    for said in ("above declination 0°", "Tried here, they pass", "At ℓ = 1", "--regions mask.fits"):
        assert said in ran.out
    assert follow(cli, printed(ran.out)[0] + " --jobs 1")[-1].status == 0


def test_untraced_power_on_large_scales_gets_a_cut_that_passes(tmp_path):
    survey = faulty_survey(2, nside=16)
    survey.counts[:] = np.round(survey.counts * np.exp(0.08 * smooth_sky(np.random.default_rng(0), 16, 0, 7)))
    result = audit_of_default_weights(survey, tmp_path)
    assert (result.verdict, result.next_steps[0].commands) == ("INCONCLUSIVE", (Command("audit", {"lmin": 10}),))
    assert audit_of_default_weights(survey, tmp_path, lmin=10).verdict == "PASS"


def test_it_says_so_when_nothing_would_help(tmp_path):
    result = audit_of_default_weights(faulty_survey(2, nside=16), tmp_path, assume=ds.Assumptions(signal_sd=0.25))
    assert (result.verdict, result.next_steps) == ("INCONCLUSIVE", (NOTHING_HELPS,))


def test_the_parts_share_one_command_that_mends_them_all():
    north = Advice("Mask it.", *remedy_commands(input_changes(True, ["caps"], ["A"]) | {"lmin": 10}))
    south = Advice("Drop it.", *remedy_commands(input_changes(False, ["desi"], ["B"])))
    (step,) = joint_steps({"N": [north], "S": [south], "DES": [Advice("Cut it.", Command("audit", {"lmin": 30}))]})
    vet, correct, audit = step.commands
    assert (step.sentence, vet.name) == ("N: Mask it. S: Drop it. DES: Cut it.", "vet")
    assert (correct.changes["exclude_templates"], correct.changes["regions"]) == (["A", "B"], ADVISED_MASK)
    assert (audit.changes["lmin"], "exclude_templates" in audit.changes) == (30, False)


def test_with_weights_alone_the_report_leads_with_the_expected_loss(small, tmp_path):
    weights = write_healpix(tmp_path / "w.fits", {"WEIGHT": 1 / small.selection**3}, coord="G")
    result = ds.audit(ds.load(None, small.templates_path, weights=weights))
    document = audit_document(result)
    assert min(row.whole_bound for row in result.weights.bands[:1]) > 10
    assert document.sections[0].columns[2] == "Expected loss"
    assert all(cell == "no limit" or float(cell) < 1 for row in document.sections[0].rows for cell in row[4:])
    for said in (result.provenance.versions["darksignal-cli"], "INCONCLUSIVE", "not tested: whether contamination"):
        assert said in document.methods
    assert "`" not in document.methods


@pytest.mark.filterwarnings("ignore")
def test_a_template_with_too_few_values_is_not_tested(tmp_path):
    survey = faulty_survey(2, nside=16)
    survey.templates["RARE"] = 1.0 * (survey.templates["SOURCES"] > np.quantile(survey.templates["SOURCES"], 0.99))
    sections = audit_document(audit_of_default_weights(survey, tmp_path, advise=False)).sections
    (trends,) = (each for each in sections if isinstance(each, Table) and each.title.startswith("Trends"))
    assert trends.rows[-1] == ("RARE", "not tested", "not tested")


def test_a_patchy_tail_that_no_trend_shows_gets_no_pass(tmp_path):
    result = audit_of_default_weights(faulty_survey(6, "tail"), tmp_path, advise=False)
    assert result.verdict != "PASS"
    assert "data.bad_tail" in {gate.id for gate in result.gates}


def test_a_tracer_is_set_aside_only_where_it_is_merely_noisy(tmp_path):
    survey = faulty_survey(2, nside=16)
    tracer = survey.tracer + 2 * np.random.default_rng(0).standard_normal(len(survey.tracer))
    first = audit_of_default_weights(
        survey, tmp_path, tracer=ds.load_tracer(tracer, frame="galactic", ordering="ring")
    ).next_steps[0]
    assert first.commands == (Command("audit", {"tracer": None}),)
    assert joint_steps({"N": [first], "S": [NOTHING_HELPS]}) == (f"S: {NOTHING_HELPS}",)

    survey = faulty_survey(2, "signal", nside=16)
    steps = audit_of_default_weights(
        survey, tmp_path, tracer=ds.load_tracer(survey.tracer, frame="galactic", ordering="ring")
    ).next_steps
    assert [step.commands[0].changes.get("exclude_templates") for step in steps] == [["SOURCES"]]
