"""The mocks behind an impact: what is drawn, what is fitted, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.impact.calibration import Calibration, Step, steps_from
from darksignal_cli.experiments.impact.data import CorrectedData
from darksignal_cli.experiments.impact.dipole_figures import DipoleCalibration, JointFit
from darksignal_cli.experiments.impact.fitting import SpectrumFit
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.experiments.transfer.trials import MIN_MOCKS, MockPlan, Powers
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.spectra import Spectra

# Each step costs another fit, so slopes get at most this share of the mocks, and add at most a third to the fits.
SLOPE_SHARE = 8
# The default selection stays this close to 1, or a long-tailed template would take it to the floor and bend it.
MAX_DEFAULT_RESPONSE = 0.5


@dataclass(frozen=True, eq=False)
class Mocked:
    calibration: Calibration | None
    spectra: Array | None
    """Those that the mocks were drawn with, if they were fitted: axes (field, field, ℓ)."""
    dipoles: Sequence[DipoleCalibration]
    chance_fit: float
    """The mean of `Trial.chance_fit`."""

    @classmethod
    def draw(
        cls,
        collection: Collection,
        spectra: Spectra,
        method: Method,
        fit: SpectrumFit | None,
        joints: Mapping[str, JointFit],
        data: CorrectedData | None,
        mocks: int,
        runner: Runner,
    ) -> Self:
        """At the best fit to the baselines, in which the method has no say; or without data, at the fiducial values."""
        steps: list[Step] = []
        matrices: list[Array | None] = [None]
        with one_thread():
            if fit:
                model = fit.model
                reference = (
                    model.drawable(fit.best(data.vectors(fit.windows)[1].mean(axis=0))) if data else model.fiducial
                )
                steps, axes = steps_from(fit, reference), np.eye(len(reference))
                matrices = [model.matrix(reference + size * axes[k], spectra) for k, size in [(0, 0.0), *steps]]
            skies = [collection.sky(each) for each in matrices]
        responses = data.responses if data else _assumed_responses(collection, with_dipole=bool(joints))
        few = max(mocks // max(SLOPE_SHARE, 3 * (len(steps) + 3 * bool(joints))), MIN_MOCKS)
        planted = [each.vector for each in joints.values()]
        plan = ImpactPlan(MockPlan(collection, method, responses, skies, spectra), fit is not None, planted, few)
        items = [(sky, index) for sky in range(len(skies)) for index in range(few if sky else mocks)]
        trials = runner.share(plan, method.name).map(run_trial, items, "Mocks")

        calibration, dipoles = None, []
        if fit:
            signals = Powers.stacked([each.powers for each in trials if each.powers]).signal(fit.windows)
            calibration = Calibration.of(fit, reference, steps, np.split(signals, range(mocks, len(items), few)))
        for field, vector in enumerate(planted):
            clean, corrected, linear = np.stack([each.dipoles[field] for each in trials[:mocks]], axis=1)
            by_mock = np.array([each.responses[field] for each in trials[:few]])
            dipoles.append(DipoleCalibration(vector, clean, corrected, linear, by_mock))
        return cls(calibration, matrices[0], dipoles, float(np.mean([each.chance_fit for each in trials[:mocks]])))


def _assumed_responses(collection: Collection, with_dipole: bool) -> Sequence[Array | None] | None:
    """Each bin's selection before there are data, or None to draw the kind that the user named afresh for each mock.

    The dipole needs one selection throughout, since those of random sign would move it by nothing on average.
    """
    assumed, drawn = collection.bins[0].whole.assumed, [each.whole.response(0) for each in collection.bins]
    if assumed.contamination is None and assumed.amplitude is None:
        return [each * min(MAX_DEFAULT_RESPONSE / np.abs(each).max(), 1) for each in drawn if each is not None]
    return drawn if with_dipole else None


@dataclass(frozen=True, eq=False)
class ImpactPlan:
    mocks: MockPlan
    with_spectra: bool
    dipoles: Sequence[Array]
    """Planted in each bin's mocks. There are none unless the dipole is a parameter."""
    response_mocks: int


@dataclass(frozen=True, eq=False)
class Trial:
    powers: Powers | None
    """Of the versions of `MockPlan.versions`."""
    dipoles: Array
    """With axes (bin, version, axis)."""
    responses: Array
    """With axes (bin, measured, true), for the first few mocks."""
    chance_fit: float
    """The variance of linear regression's fit to the clean mock, summed over the bins."""


def run_trial(plan: ImpactPlan, item: tuple[int, int]) -> Trial:
    (sky, index), spectra = item, plan.mocks.spectra
    mocks, tracer = plan.mocks.observe(sky, index)
    by_bin, dipoles, responses, chance_fit = [], [], [], 0.0
    for field, mock in enumerate(mocks):
        correct = partial(plan.mocks.correct, field, mock, index)
        pattern = spectra.dipoles[field].pattern(plan.dipoles[field]) if plan.dipoles else None
        clean, corrected, linear = versions = plan.mocks.versions(field, mock, correct(pattern))
        by_bin.append(versions)
        chance_fit += spectra.footprints[field].span.variance(clean.values - linear.values)
        if pattern is not None:
            dipole = spectra.dipoles[field]
            dipoles.append([dipole([each.values]) for each in versions])
            if sky == 0 and index < plan.response_mocks:
                steps = dipole.steps(index)
                moved = [correct(pattern + dipole.pattern(step)).values for step in steps]
                responses.append(dipole.response(corrected.values, moved, steps))
    powers = Powers.of(spectra, zip(*by_bin, strict=True), tracer) if plan.with_spectra else None
    return Trial(powers, np.array(dipoles), np.array(responses), chance_fit)
