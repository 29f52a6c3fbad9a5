"""The dipole's response to a correction, and the debiased vector."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.experiments.impact.verdict import MIN_SLOPE, ParameterImpact, around
from darksignal_cli.experiments.transfer.bins import linear_residual
from darksignal_cli.experiments.transfer.trials import beyond_chance
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.regions import split
from darksignal_cli.mocks.planted import modulated
from darksignal_cli.statistics.dipole import AXES, Dipole
from darksignal_cli.statistics.outliers import screened

# What our motion gives counts of quasars (Ellis & Baldwin 1984; Secrest et al. 2021). Without data to say otherwise,
# a dipole of this size is taken to point where the correction does most harm.
KINEMATIC_DIPOLE = 0.007


@dataclass(frozen=True)
class DipoleImpact:
    """Vectors are (x, y, z) in the frame of the data. Those of the data are None without data, and in a blind run."""

    response: Array
    """R, with axes (measured, true): the correction turns a true dipole D into R·D."""
    response_error: Array
    before: Array | None
    measured: Array | None
    """After the correction."""
    debiased: Array | None
    covariance: Array | None
    """Of the debiased vector, with the sky's own clustering, shot noise and the systematic error."""


@dataclass(frozen=True, eq=False)
class JointFit:
    """The dipole fitted by least squares alongside the templates and each region's mean."""

    vector: Array
    inverse: Array
    """Of linear regression's response. It drops any direction that the templates absorb whole."""

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        dipole, regions = Dipole(inputs.footprint), [each.footprint for each in split(inputs).values()]
        rows = list(inputs.regions.values()) or [np.arange(len(inputs.footprint))]
        inverse = dipole.inverse_response(lambda values: linear_residual(regions, rows, values))
        if inputs.survey is None:
            return cls(np.zeros(3), inverse)
        return cls(inverse @ dipole([linear_residual(regions, rows, screened(inputs.survey).values)]), inverse)

    def removed_from(self, inputs: Inputs) -> Inputs:
        """So that the dipole passes neither for a selection nor for clustering when mocks are matched to the data."""
        if inputs.survey is None:
            return inputs
        pattern = Dipole(inputs.footprint).pattern(self.vector)
        undoing = 1 / np.maximum(1 + pattern, 0.1) - 1 if inputs.survey.multiplicative else -pattern
        return replace(inputs, survey=modulated(inputs.survey, undoing), world=None)


@dataclass(frozen=True, eq=False)
class DipoleCalibration:
    """Measured = D + b(D), where b(D) = offset + (R − 1)·(D − `planted`)."""

    planted: Array
    clean: Array
    corrected: Array
    linear: Array
    """These three have axes (mock, axis). Only the corrected mocks hold the planted dipole."""
    responses: Array
    """With axes (mock, measured, true)."""

    @property
    def response(self) -> Array:
        return self.responses.mean(axis=0)

    @property
    def offsets(self) -> Array:
        """Each mock's shift, less the part that follows linear regression's chance fit, whose mean is known to be 0."""
        shifts, chance = self.corrected - self.clean - self.planted, self.linear - self.clean
        design = np.column_stack([np.ones(len(chance)), chance / (np.abs(chance).max() + 1e-300)])
        return shifts - design[:, 1:] @ np.linalg.lstsq(design, shifts, rcond=1e-6)[0][1:]

    def bias(self, dipole: Array) -> Array:
        return self.offsets.mean(axis=0) + (self.response - np.eye(3)) @ (dipole - self.planted)

    def bias_covariance(self, dipole: Array) -> Array:
        """From the finite number of mocks."""
        samples = (self.offsets, self.responses @ (dipole - self.planted))
        return np.sum([np.cov(each.T) / len(each) for each in samples], axis=0)

    def debias(self, measured: Array) -> tuple[Array, Array]:
        """The vector, and its statistical covariance."""
        inverse = np.linalg.pinv(self.response)
        vector = self.planted + inverse @ (measured - self.planted - self.bias(self.planted))
        return vector, inverse @ np.cov(self.corrected.T) @ inverse.T


@dataclass(frozen=True, eq=False)
class DipoleData:
    before: Array
    measured: Array
    baselines: Array
    """The joint fit under each selection that the data allow, with axes (draw, axis)."""
    fixed_weights: float | None
    """As in `SpectrumData`."""


def dipole_figures(
    calibration: DipoleCalibration, joint: JointFit, data: DipoleData | None, blind: bool, suffix: str
) -> tuple[dict[str, ParameterImpact], DipoleImpact]:
    """For the amplitude and for each component. The bias has the same two parts as in `spectrum_figures`."""
    response, sigma = calibration.response, np.cov(calibration.clean.T)
    inverse, erased = np.linalg.pinv(response), np.abs(np.linalg.eigvals(response)).min() < MIN_SLOPE
    missed, chance, spread = np.zeros(3), np.zeros((3, 3)), np.zeros((3, 3))
    truth = KINEMATIC_DIPOLE * np.linalg.svd((response - np.eye(3)) / np.sqrt(np.diag(sigma))[:, None])[2][0]
    debiased, statistical = calibration.debias(truth if data is None else data.measured)
    if data:
        best, spread = data.baselines.mean(axis=0), np.cov(data.baselines.T)
        missed, truth = data.measured - best - calibration.bias(best), truth if blind else best
        refitted = calibration.linear @ joint.inverse.T
        chance = np.cov((calibration.corrected - refitted @ response.T).T)
        chance += (data.fixed_weights or 0) ** 2 * np.cov((calibration.clean - calibration.linear).T)
        debiased = debiased if data.fixed_weights is None else best
    bias, monte_carlo = calibration.bias(truth) + missed, calibration.bias_covariance(truth)
    missed_covariance, selection = chance + response @ spread @ response.T, spread
    if data and data.fixed_weights is None:
        left = beyond_chance(inverse @ missed, np.sqrt(np.abs(np.diag(inverse @ chance @ inverse.T))))
        selection = spread + np.outer(left, left)
    covariance = statistical + inverse @ monte_carlo @ inverse.T + selection
    shown = data if not blind else None

    def along(direction: Array, is_amplitude: bool) -> ParameterImpact:
        def value(vector: Array) -> float:
            return float(np.linalg.norm(vector) if is_amplitude else vector @ direction)

        def error(*covariances: Array) -> float:
            return float(np.sqrt(abs(direction @ np.sum(covariances, axis=0) @ direction)))

        shift, slopes = value(truth + bias) - value(truth), calibration.responses @ direction @ direction
        of_sigma = shift / np.sqrt(2 * len(calibration.clean))
        return ParameterImpact(
            around(shift, np.hypot(error(monte_carlo, missed_covariance), of_sigma)),
            error(sigma),
            error(inverse @ monte_carlo @ inverse.T),
            np.inf if erased else error(selection),
            around(slopes.mean(), slopes.std(ddof=1) / np.sqrt(len(slopes))),
            around(float(missed @ direction), error(missed_covariance)) if data else None,
            value(truth),
            value(shown.measured) if shown else None,
            around(value(debiased), error(covariance)) if shown and not erased else None,
            np.inf if erased else error(covariance),
        )

    parameters = {f"dipole{suffix}": along(truth / np.linalg.norm(truth), True)}
    parameters |= {f"dipole_{axis}{suffix}": along(unit, False) for axis, unit in zip(AXES, np.eye(3), strict=True)}
    return parameters, DipoleImpact(
        response,
        calibration.responses.std(axis=0, ddof=1) / np.sqrt(len(calibration.responses)),
        None if shown is None else shown.before,
        None if shown is None else shown.measured,
        None if shown is None or erased else debiased,
        None if erased else covariance,
    )
