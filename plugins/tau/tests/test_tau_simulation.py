"""The simulation, against CAMB, closed forms and brute force."""

import pickle

import astropy.cosmology
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft

pytest.importorskip("darksignal_tau", reason="the tau plugin is not installed")

from darksignal_tau.cosmology import HELIUM_MASS_FRACTION, Background, background, draw_background
from darksignal_tau.reionization import Simulator
from darksignal_tau.settings import Cosmologies, Cosmology, Mode, Simulation
from darksignal_tau.simulate import simulate_suite
from darksignal_tau.telescope import Telescope

from darksignal_cli import Runner

SMALL = Simulation(boxes=4, grid=16, box_size=64)


def camb_parameters(name):
    camb = pytest.importorskip("camb", reason="CAMB comes with the plugin's test extra")
    known = background(name)
    model, parameters = getattr(astropy.cosmology, name), camb.CAMBparams()
    densities = {"ombh2": known.baryons, "omch2": known.matter - known.baryons}
    parameters.set_cosmology(H0=model.H0.value, **densities, mnu=model.m_nu.value.sum(), YHe=HELIUM_MASS_FRACTION)
    parameters.InitPower.set_params(ns=model.meta["n"])
    return camb, parameters


@pytest.mark.parametrize(("name", "tau"), [("Planck18", 0.048), ("Planck18", 0.07), ("WMAP9", 0.06)])
def test_optical_depth_matches_camb_for_its_tanh_history(name, tau):
    camb, parameters = camb_parameters(name)
    parameters.Reion.delta_redshift = 0.5
    midpoint = camb.get_zre_from_tau(parameters, tau)
    # CAMB's ionised fraction is a tanh in (1 + z)^1.5. These are its quantiles.
    steps = np.arctanh(np.linspace(-1, 1, 20_002)[1:-1])
    reionized_at = ((1 + midpoint) ** 1.5 + 0.75 * np.sqrt(1 + midpoint) * steps) ** (2 / 3) - 1
    assert background(name).optical_depth(reionized_at) == pytest.approx(tau, rel=2e-3)


def test_power_and_growth_match_camb():
    camb, parameters = camb_parameters("WMAP9")
    parameters.WantCls = False
    parameters.set_matter_power([8.0, 0.0], kmax=1.0, silent=True)
    results, known = camb.get_results(parameters), background("WMAP9")
    k, _, power = results.get_matter_power_spectrum(0.02, 1.0, 30)
    early, today = results.get_sigma8()
    # The fitting formula has no acoustic oscillations, which reach 8%.
    assert known.power(k) == pytest.approx(power[0] * (known.sigma8 / today) ** 2, rel=0.1)
    assert known.growth(8.0) == pytest.approx(early / today, rel=0.01)


def test_wedge_slope_matches_a_direct_integral():
    matter, z = 0.311, np.linspace(0, 8, 4001)
    rate = np.sqrt(matter * (1 + z) ** 3 + 1 - matter)
    assert background("Planck18").wedge_slope(8.0) == pytest.approx(rate[-1] * np.trapezoid(1 / rate, z) / 9, rel=3e-3)


def test_the_density_has_the_cosmologys_sigma8():
    simulator = Simulator(Simulation(grid=64, box_size=256))
    axis = 2 * np.pi * fft.fftfreq(64, 4.0)
    x = 8 * np.sqrt(axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis[:33] ** 2) + 1e-3
    modes = simulator.density_modes(background("Planck18"), np.random.default_rng(0))
    smoothed = fft.irfftn(modes * 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    assert smoothed.std() == pytest.approx(0.8102, rel=0.04)


@pytest.mark.parametrize("waves", [1, 5])
def test_a_density_wave_moves_reionization_by_the_bias(waves):
    k = 2 * np.pi * waves / 64
    density = np.broadcast_to(0.1 * np.cos(k * 4 * np.arange(16)), (16, 16, 16))
    found = Simulator(SMALL).reionization_redshift(fft.rfftn(density), 8.0, 0.564, 0.185)
    bias = 0.593 / (1 + k / 0.185) ** 0.564 * (1 - k**2 / 10 + k**4 / 280)
    assert found == pytest.approx(8 + 9 * bias * density, abs=1e-5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(16, 21), st.floats(0.3, 4.5), st.integers(0, 15))
def test_the_cut_matches_masking_the_whole_transform(grid, slope, plane):
    slope += 1e-4 * np.pi  # No mode then lies on the wedge's edge, where rounding decides.
    box, k = np.random.default_rng(grid).standard_normal((grid,) * 3), np.fft.fftfreq(grid)
    along, y, x = np.meshgrid(k, k, k, indexing="ij")
    expected = np.fft.ifftn(np.where(np.abs(along) < slope * np.hypot(x, y), 0, np.fft.fftn(box))).real[plane]
    assert Simulator(Simulation(grid=grid)).without_wedge(box, slope, plane) == pytest.approx(expected, abs=1e-9)


def test_a_half_ionised_box_shows_the_brightness_of_neutral_gas():
    reionized_at = np.broadcast_to(np.where(np.arange(16) < 8, 5.0, 9.0), (16, 16, 16))
    cubes = Simulator(SMALL).observe(background("Planck18"), np.zeros((16, 16, 16)), reionized_at, np.zeros(30, int))
    z = np.linspace(6, 12, 30)
    assert np.ptp(cubes[Mode.FULL], axis=(1, 2)) == pytest.approx(26.6 * np.sqrt((1 + z) / 10) * (z < 9), rel=0.01)
    assert np.abs(cubes[Mode.FULL].mean(axis=(1, 2))).max() < 1e-5
    # Nothing here varies along the line of sight, so it all lies in the wedge.
    assert np.abs(cubes[Mode.CUT]).max() < 1e-5


def test_labels_follow_the_history():
    def labels(midpoint, alpha):
        fixed = SMALL.changed({"midpoint": (midpoint,) * 2, "alpha": (alpha,) * 2, "cosmology": "Planck18"})
        return Simulator(fixed).draw(np.random.default_rng(0)).labels

    early, late, brief = labels(9, 0.3), labels(7, 0.3), labels(7, 3)
    assert early["tau"] > late["tau"]
    assert brief["duration"] < late["duration"] / 5
    assert brief["tau"] == pytest.approx(background("Planck18").optical_depth(np.array([7.0])), rel=3e-3)
    # Dense gas ionises first, so weighting by mass raises τ.
    assert late["tau"] > 1.02 * brief["tau"]


def test_a_suite_depends_on_its_seed_and_not_on_its_length(tmp_path):
    first = simulate_suite(tmp_path / "a", SMALL, 1, Runner())
    shorter = simulate_suite(tmp_path / "b", SMALL.changed({"boxes": 2}), 1, Runner())
    other = simulate_suite(tmp_path / "c", SMALL, 2, Runner())
    assert np.array_equal(first.cubes(Mode.CUT)[:2], shorter.cubes(Mode.CUT))
    assert len({*first.tau, *other.tau}) == 8


def test_settings_pickle_alike_however_they_were_given():
    assert pickle.dumps(Simulation()) == pickle.dumps(Simulation().changed({}))
    assert pickle.loads(pickle.dumps(SMALL)) == SMALL


def test_a_drawn_cosmology_expands_as_astropy_says():
    model = astropy.cosmology.Planck18.clone(H0=74, Om0=0.13 / 0.74**2)
    expected = model.efunc(8) * model.comoving_distance(8) / model.hubble_distance / 9
    assert Background(0.13, 0.022, 0.8, 0.74, 0.96).wedge_slope(8.0) == pytest.approx(expected.value, rel=1e-4)


def test_tau_and_brightness_scale_together_with_the_cosmology():
    """Training relies on this when it stretches a cube and its label."""
    low, high = Background(0.15, 0.0215, 0.8, 0.66, 0.96), Background(0.13, 0.0235, 0.8, 0.74, 0.96)
    depths = high.optical_depth(np.array([8.0])) / low.optical_depth(np.array([8.0]))
    assert depths > 1.15
    assert depths == pytest.approx(high.neutral_brightness(8) / low.neutral_brightness(8), rel=0.02)


def test_the_range_holds_every_named_cosmology_and_no_draw_is_near_the_one_held_out():
    ranges, rng = Cosmologies(held_out="WMAP9"), np.random.default_rng(0)
    for name in Cosmology:
        for parameter, value in background(name).parameters.items():
            assert getattr(ranges, parameter)[0] < value < getattr(ranges, parameter)[1]
    drawn = np.array([list(draw_background(ranges, rng).parameters.values())[:3] for _ in range(2000)])
    distances = np.abs(drawn - [0.13767, 0.02224, 0.82]) / [0.02, 0.002, 0.1]
    assert 0.195 < distances.max(axis=1).min() < 0.22


def test_ska_noise_matches_the_uv_tracks_of_tools21cm():
    tools = pytest.importorskip("tools21cm")
    layout, size = Simulation().layout, 256 / astropy.cosmology.Planck18.h
    z, waves = layout.redshifts[10], 64 * np.hypot(fft.fftfreq(64)[:, None], fft.rfftfreq(64))
    baselines = tools.get_uv_map(64, z, int_time=3600, boxsize=size, verbose=False)[0][:, :33]
    depth = tools.z_to_nu(z) - tools.z_to_nu(tools.cdist_to_z(tools.z_to_cdist(z) + size / 64))
    visibility = tools.sigma_noise_radio(z, depth, 1000, 3600 * 1000, verbose=False, sefd_data="SKA1-LOW")[1]
    one_baseline = tools.jansky_2_kelvin(visibility / 64, z, boxsize=size, ncells=64)
    noise = Telescope.ska_low(layout, 1000).noise[Mode.FULL][10]
    for low, high in ((2, 6), (6, 12), (12, 24)):
        ring = (low <= waves) & (waves < high)
        assert np.mean(noise[ring] ** -2) ** -0.5 == pytest.approx(
            one_baseline / baselines[ring].mean() ** 0.5, rel=0.1
        )


def test_ska_blurs_a_point_to_its_beam_and_its_noise_is_cut_like_the_signal():
    pytest.importorskip("tools21cm")
    fine = Simulation(grid=32, box_size=64)
    telescope, rng = Telescope.ska_low(fine.layout, 1000), np.random.default_rng(0)
    blurred = fft.irfft2(telescope.beam[0])[0]
    blurred = (blurred - blurred[16]) / (blurred[0] - blurred[16])
    # 21 cm × 7 over 1 km, at the 5,700 Mpc/h of z = 6, in cells of 2 Mpc/h.
    assert 2 * np.interp(0.5, blurred[4::-1], range(4, -1, -1)) == pytest.approx(0.211 * 7 * 5.7 / 2, rel=0.05)

    ratios, slope = [], float(background("Planck18").wedge_slope(6))
    for _ in range(20):
        white = fft.rfft2(rng.standard_normal((32, 32, 32)))
        box = fft.irfft2(telescope.beam[0] * telescope.noise[Mode.FULL][0] * white)
        observed = telescope.observe({Mode.CUT: np.zeros(fine.layout.shape)}, rng)[Mode.CUT][0]
        ratios.append([observed.var(), Simulator(fine).without_wedge(box, slope, 0).var()])
    assert np.divide(*np.mean(ratios, axis=0)) == pytest.approx(1, abs=0.15)
