from dataclasses import dataclass
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from following import follow, printed
from support import smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.experiments.multipoles.controls import bias_size, multipole_controls
from darksignal_cli.experiments.multipoles.impact import LinearModel, multipole_impact
from darksignal_cli.experiments.multipoles.settings import MultipoleSettings
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup
from darksignal_cli.experiments.multipoles.template import fit_template
from darksignal_cli.experiments.multipoles.transfer import multipole_transfer
from darksignal_cli.experiments.multipoles.trials import TrialPlan
from darksignal_cli.statistics.jackknife import Jackknife
from darksignal_cli.volume.estimator import MultipoleEstimator

pytest.importorskip("pyccl")

NSIDE, COUNT = 16, 20_000
QUICK = {"kmax": 0.04, "dk": 0.01, "bias": 2.0, "mocks": 8}
FLAGS = ["--statistic", "pk", "--kmax", 0.04, "--dk", 0.01, "--bias", 2, "--jobs", 1]
NORTH, SOUTH = (hp.query_disc(NSIDE, hp.ang2vec(*at, lonlat=True), 0.6, nest=True) for at in ((190, 25), (10, -20)))


@pytest.fixture(autouse=True)
def _small_grids(monkeypatch):
    monkeypatch.setattr("darksignal_cli.experiments.multipoles.measurement.SMALL_GRID", 0)


def scattered(rng, count=COUNT, pixels=NORTH, selection=None, z=(0.2, 0.45)):
    chances = None if selection is None else selection[pixels] / selection[pixels].sum()
    children = 4096 * rng.choice(pixels, count, p=chances) + rng.integers(4096, size=count)
    ra, dec = hp.pix2ang(64 * NSIDE, children, nest=True, lonlat=True)
    return Table({"RA": ra, "DEC": dec, "Z": np.cbrt(rng.uniform(z[0] ** 3, z[1] ** 3, count))})


@dataclass
class Files:
    folder: Path
    dust: np.ndarray

    def save(self, name, table):
        table.write(self.folder / name, overwrite=True)
        return self.folder / name

    def load(self, name="galaxies.fits", randoms=None, **options):
        footprint = {"randoms": self.folder / randoms} if randoms else {"mask": self.folder / "mask.fits"}
        return ds.load_bins(self.folder / name, self.folder / "templates.fits", **footprint, **options)

    def arguments(self, name="galaxies.fits"):
        return self.folder / name, "--templates", self.folder / "templates.fits", "--mask", self.folder / "mask.fits"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("volume")
    dust = smooth_sky(rng, NSIDE, slope=-3.0, lmax=15)
    write_healpix(folder / "templates.fits", {"DUST": dust}, coord="C")
    mask = np.isin(hp.ring2nest(NSIDE, np.arange(len(dust))), NORTH).astype(float)
    write_healpix(folder / "mask.fits", {"MASK": mask}, coord="C")
    made = Files(folder, hp.reorder(dust, r2n=True))
    made.save("galaxies.fits", scattered(rng))
    made.save("dusty.fits", scattered(rng, selection=1 + 0.25 * made.dust.clip(-3, 3)))
    return made


def erase(train, target, *, seed):
    return train.values


def column(result, name):
    return np.array([getattr(getattr(row, name), "value", getattr(row, name)) for row in result.multipoles])


def test_none_has_no_bias_and_the_radial_loss_is_apart(files):
    result = multipole_transfer(files.load(), "none", **QUICK)
    assert not column(result, "bias").any() and not column(result, "template").any()
    assert np.all(column(result, "radial") < 0)
    np.testing.assert_allclose(result.debias(column(result, "radial"), radial=True), 0)


def test_linear_removes_one_mode_of_shot_noise(files):
    """For white noise, fitting a unit template t removes 1/N times the power of the field n̄ w t."""
    options = {"kmax": 0.04, "dk": 0.01, "bias": 0.1, "rsd": False, "fkp_power": 0.0}
    result = multipole_transfer(files.load(), "linear", mocks=100, **options)

    setup = MultipoleSetup.of(files.load(), MultipoleSettings(**options), 0)
    (grid,), points = setup.measurement.grids, scattered(np.random.default_rng(1), 400_000)
    dust = files.dust[hp.ang2pix(NSIDE, points["RA"], points["DEC"], nest=True, lonlat=True)]
    distances = setup.settings.cosmology.distance(points["Z"]) * setup.settings.cosmology.h
    positions = hp.ang2vec(points["RA"], points["DEC"], lonlat=True) * distances[:, None]
    weights, estimator = (
        (dust - dust.mean()) / dust.std() * COUNT / len(dust),
        MultipoleEstimator(grid, setup.measurement.edges, (0, 2, 4)),
    )
    power = estimator(grid.paint(positions, weights)) - estimator.shot_noise(positions, weights)
    expected = -power.ravel() / result.volume.normalisation / COUNT
    assert np.all(np.abs(column(result, "bias") - expected) < 3.5 * column(result, "bias_err"))
    assert expected[0] < -3.5 * result.multipoles[0].bias_err and expected[3] > 0


def test_each_region_and_bin_is_fitted_apart_and_the_caps_have_their_own_grids(files):
    rng, both, seen = np.random.default_rng(2), np.append(NORTH, SOUTH), []
    files.save("both.fits", scattered(rng, 2 * COUNT, both, 1 + np.isin(np.arange(12 * NSIDE**2), SOUTH)))
    files.save("randoms.fits", scattered(rng, 10 * COUNT, both)["RA", "DEC"])

    def spy(train, target, *, seed):
        seen.append(train.counts.sum())
        return train.values

    bins = files.load("both.fits", "randoms.fits", zbins="0.2,0.4,0.45", regions="caps")
    result = multipole_transfer(bins, spy, **QUICK)
    near = (0.4**3 - 0.2**3) / (0.45**3 - 0.2**3)
    expected = np.outer([near, 1 - near], [1 / 3, 2 / 3]).ravel() * result.volume.objects
    np.testing.assert_allclose(np.reshape(seen, (8, 4)).mean(axis=0), expected, rtol=0.05)
    assert result.volume.objects == pytest.approx(2 * COUNT / 1.11, rel=0.02)
    assert len(result.volume.grids) == 2
    # Erasing every angular mode lowers P₀ and raises P₂.
    assert result.multipoles[0].bias.high < 0 < result.multipoles[3].bias.low


def test_own_mocks_give_the_bias_of_the_same_mocks_drawn_here(files):
    sample = files.load()
    setup = MultipoleSetup.of(sample, MultipoleSettings(kmax=0.04, dk=0.01, bias=2.0), 0)
    plan = TrialPlan(
        setup.survey, setup.measurement, setup.clustering, setup.selection("none"), [], False, setup.reading, 0
    )
    paths = []
    for index in range(8):
        (objects,) = plan.draw(index)
        ra, dec = hp.vec2ang(objects.positions.astype(float), lonlat=True)
        z = np.interp(objects.distances, setup.survey.volumes[0].distances, setup.survey.redshifts)
        paths.append(files.save(f"mock{index}.csv", Table({"ra": ra, "dec": dec, "z": z})))
    ours, theirs = (
        multipole_transfer(sample, erase, **QUICK),
        multipole_transfer(sample, erase, own_mocks=paths, kmax=0.04, dk=0.01),
    )
    np.testing.assert_allclose(column(theirs, "bias"), column(ours, "bias"), rtol=0.03, atol=300)
    assert theirs.volume.bias == pytest.approx(2.0, rel=0.15)
    assert [file.role for file in theirs.provenance.files].count("mock") == 8

    half = files.save("half.fits", scattered(np.random.default_rng(0), pixels=NORTH[: len(NORTH) // 2]))
    with pytest.raises(ds.InputError, match=r"half\.fits does not follow the data's footprint"):
        multipole_transfer(sample, "linear", own_mocks=[*paths, half])


def test_planted_parameters_come_back(files):
    setup = MultipoleSetup.of(files.load(), MultipoleSettings(kmax=0.04, dk=0.01, bias=2.0), 0)
    model, cosmology, z = LinearModel(setup, 1.6), setup.settings.cosmology, setup.survey.effective_redshift
    k, (mu, weights) = setup.measurement.window.k, np.polynomial.legendre.leggauss(8)
    b, f = 2.1 + 300 * 2 * 1.686 * (2.1 - 1.6) / cosmology.alpha(k * cosmology.h, z), 0.9 * cosmology.growth_rate(z)
    power = (b + f * mu[:, None] ** 2) ** 2 * cosmology.power(k * cosmology.h, z) * cosmology.h**3
    poles = (np.polynomial.legendre.legvander(mu, 4)[:, ::2].T * weights) @ power * np.array([[0.5], [2.5], [4.5]])
    change = setup.measurement.window(poles).ravel() - model(np.array(list(model.fiducial.values())))
    shifts = {name: each.bias.value for name, each in model.shifts(Jackknife(np.tile(change, (4, 1)))).items()}
    assert shifts == pytest.approx({"fnl": 300, "bias": 0.1, "fsigma8": -0.1 * f / 0.9 * cosmology.sigma8(z)}, rel=0.01)


def test_impact_fails_erasure_and_leftover_contamination(files):
    clean, dusty = files.load(), files.load("dusty.fits")
    assert multipole_impact(clean, "none", contamination="none", **QUICK).verdict == "PASS"
    assert multipole_impact(clean, erase, contamination="none", **QUICK).verdict == "FAIL"
    assert multipole_impact(dusty, "none", **QUICK).verdict == "FAIL"
    assert multipole_impact(dusty, "none", debiased=True, **QUICK).verdict == "FAIL"
    assert multipole_impact(dusty, "linear", **QUICK).verdict == "PASS"


def test_a_blind_run_withholds_the_fitted_bias(files):
    files.save("clumps.fits", scattered(np.random.default_rng(3), COUNT // 2)[np.arange(COUNT) // 2])
    options = {"kmax": 0.04, "dk": 0.01, "mocks": 8, "contamination": "none"}
    result = multipole_impact(files.load("clumps.fits"), "none", blind=True, **options)
    assert result.volume.bias is None and result.parameters["bias"].evaluated_at is None


def test_controls_gate_the_multipoles(files):
    failed = multipole_controls(files.load(), erase, **QUICK)
    assert failed.verdict == "FAIL" and "biases the multipoles" in failed.reason
    linear = multipole_controls(files.load(), "linear", **QUICK)
    assert linear.verdict == "INCONCLUSIVE"
    assert [gate.estimate.value for gate in linear.gates if gate.id == "multipoles.excess_bias"] == pytest.approx(
        [0] * 3, abs=1e-4
    )
    assert {"controls", "volume"} <= linear.to_dict().keys()


def test_the_size_of_a_bias_is_not_inflated_by_the_mocks_noise():
    rng, covariance = np.random.default_rng(0), np.diag(np.arange(1.0, 41))
    bias = np.sqrt(np.diag(covariance) / 40)
    sizes = [bias_size(rng.multivariate_normal(bias, covariance / 4, 20), covariance).value for _ in range(100)]
    assert np.mean(np.square(sizes)) == pytest.approx(1, abs=0.08)


def test_the_template_takes_more_powers_only_when_it_must():
    rng, k = np.random.default_rng(0), np.linspace(0.003, 0.08, 39)
    sigma, steep = 10 / k, -1e-6 / k**5 + 1e-2 / k**2

    def fitted(truth):
        return fit_template("weights", 0, k, truth + 0.2 * sigma * rng.normal(size=(50, 39)), sigma)

    assert fitted(steep).powers == (-5, -3, -2)
    shallow = fitted(steep - 30 / k)
    assert shallow.follows_bias and np.max(np.abs(shallow(k) - steep + 30 / k) / sigma) < 0.1
    assert not fitted(sigma * np.sin(300 * k)).follows_bias


@pytest.mark.parametrize(
    ("change", "randoms", "options", "message"),
    [
        (lambda t: t["RA", "DEC"], None, {}, "needs redshifts.*no column Z"),
        (lambda t: Table([t["RA"], t["DEC"], t["Z"] * np.nan]), None, {}, "for only 0 of the 20,000"),
        (lambda t: Table([t["RA"], t["DEC"], t["Z"] * 0 + 1]), None, {}, "a range of redshifts"),
        (None, {"pixels": NORTH[: len(NORTH) // 2]}, {}, "do not cover the catalogue: .* degrees away"),
        (None, {"z": (0.2, 0.3)}, {}, "do not cover the catalogue: their Z is from 0.2 to 0.3"),
        (None, None, {"cell": 40}, "too coarse for k up to 0.08"),
        (None, None, {"cell": 0.1}, "is too large: it needs about"),
        (None, None, {"kmin": 0.1}, "No bin of width"),
        (None, None, {"kmax": float("nan")}, "`kmax` must be"),
        (None, None, {"edges": [0.02, 0.01]}, "ascend"),
        (None, None, {"multipoles": [2]}, "takes 0"),
        (None, None, {"mocks": 2}, "at least 8 mocks"),
        (None, None, {"contamination": "linear", "bias": 2}, "takes none or fitted"),
    ],
)
def test_refusals(files, change, randoms, options, message):
    table = Table.read(files.folder / "galaxies.fits")
    files.save("odd.fits", change(table) if change else table)
    if randoms:
        files.save("odd_randoms.fits", scattered(np.random.default_rng(4), 4 * COUNT, **randoms))
    with pytest.raises(ds.InputError, match=message):
        multipole_transfer(files.load("odd.fits", randoms and "odd_randoms.fits"), "linear", **options)


def test_maps_are_refused(small):
    with pytest.raises(ds.InputError, match="needs a catalogue with redshifts"):
        multipole_transfer(small.load(), "linear")


def test_transfer_on_the_command_line(files, cli):
    command = ["transfer", *files.arguments(), *FLAGS, "--method", "linear", "--mocks", 8, "--out", "t.fits"]
    ran = cli(*command, "--json", "-", "--report", "t.html")
    assert ran.status == 0, ran.err
    rows = ran.json["multipoles"]
    assert [(row["ell"], row["k_min"], row["k_max"]) for row in rows[2:4]] == [(0, 0.03, 0.04), (2, 0.01, 0.02)]
    table, terms = fits.getdata("t.fits", "MULTIPOLES"), fits.getdata("t.fits", "TEMPLATES")
    np.testing.assert_allclose(table["BIAS"], [row["bias"]["value"] for row in rows])
    terms = terms[(terms["SOURCE"] == "weights") & (terms["ELL"] == 2)]
    np.testing.assert_allclose(table["K"][3:6, None] ** terms["POWER"] @ terms["COEFFICIENT"], table["TEMPLATE"][3:6])
    np.testing.assert_allclose(np.diag(fits.getdata("t.fits", "COVARIANCE")["MEASUREMENT"]), table["SIGMA"] ** 2)
    assert "--density does not apply to --statistic pk" in cli(*command, "--density", 3).err
    assert "--kmax needs --statistic pk" in cli("transfer", *files.arguments(), "--out", "t.fits", "--kmax", 0.1).err


def test_the_advice_for_too_few_mocks_runs(files, cli, monkeypatch):
    result = multipole_transfer(files.load(), "linear", **QUICK)
    error = np.max(column(result, "bias_err") / column(result, "sigma"))
    monkeypatch.setattr("darksignal_cli.reports.multipoles.TARGET_ERROR", 0.95 * error)
    arguments = *files.arguments(), *FLAGS, "--method", "linear"
    (advice,) = printed(cli("transfer", *arguments, "--mocks", 8, "--out", "t.fits").out)
    (ran,) = follow(cli, advice)
    assert ran.status == 0 and "of 11 mocks" in ran.out


def test_workers_give_the_same_result(files):
    alone, shared = (multipole_transfer(files.load(), "linear", runner=ds.Runner(jobs), **QUICK) for jobs in (1, 2))
    assert alone.multipoles == shared.multipoles


def test_verdicts_on_the_command_line(files, cli):
    ran = cli("impact", *files.arguments("dusty.fits"), *FLAGS, "--method", "none", "--mocks", 8, "--json", "-")
    assert ran.status == 1, ran.err
    assert ran.json["parameters"].keys() == {"fnl", "bias", "fsigma8"}
    assert ran.json["parameters"]["bias"]["sigma"] > 0
    ran = cli("controls", *files.arguments(), *FLAGS, "--method", "linear", "--mocks", 8, "--junit", "c.xml")
    assert ran.status == 3 and "linear regression's bias on P₂" in ran.out
