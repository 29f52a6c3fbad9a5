"""What a comparison proves, and what it excludes, of the signal erased and the false power added in each band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from darksignal_cli.core.results import Estimate
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.comparison import TINY, Comparison
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.audit.trends import Gamma
from darksignal_cli.grading.gates import PASS_ERROR, Gates

# Added power is bounded by 64 draws, which fix a 95% point and no rarer one.
ADDED_POWER_ERROR = 0.05
# Where weights differ from the baseline, exact ones remove what the data hold, and leave none of the change in the
# map. A fit to noise removes more than the data hold, and weights that are simply wrong leave most of it. The slopes
# for these are 0, −1 in the limit of a wholly shrunken fit, and 1; the limits between them were set on the calibration.
OVERFIT_SLOPE = -0.25
EXACT_SLOPE = 0.1
WRONG_SLOPE = 0.5


@dataclass(frozen=True, eq=False)
class BandTests:
    """`fail_error` is the chance that a test wrongly fails any of the bands."""

    null: Expectations
    linear_transfer: Array
    found: Comparison
    limits: Gates
    fail_error: float
    reference_passes: bool
    """A reference that misses real contamination would take its removal for erasure."""
    all_templates_supplied: bool

    @property
    def fits_noise(self) -> bool:
        change = self.found.change
        highest = np.r_[change.slope + self._z * change.error, change.joint_slope + self._z * change.joint_error]
        return bool(highest.min() < OVERFIT_SLOPE)

    @cached_property
    def erased(self) -> Array:
        """T·ē: the mean share e of the baselines, each of which keeps linear regression's transfer T."""
        return self.linear_transfer * self.found.shares.mean(axis=0)

    @cached_property
    def erased_error(self) -> Array:
        """Chance overlap with the sky, and the spread of the baselines, in quadrature."""
        return np.hypot(self.found.share_scatter, self.linear_transfer * self.found.shares.std(axis=0))

    @cached_property
    def erasure_possible(self) -> Array:
        """The upper limit, which is wrong with the chance PASS_ERROR."""
        return self.erased - ndtri(PASS_ERROR) * self.erased_error

    @cached_property
    def erasure_proved(self) -> Array:
        """The lower limit, or −∞ where removing real contamination would look the same."""
        if not (self.reference_passes and (self.all_templates_supplied or self.fits_noise)):
            return np.full_like(self.erased, -np.inf)
        # Even exact weights seem to erase the baselines' own errors.
        return self.erased - self.found.spread.mean(axis=0) / self.found.total - self._z * self.erased_error

    @cached_property
    def added_power_proved(self) -> Array:
        """Where this rests on the map's distance from the baselines, it takes the erasure to be within its gate."""
        return np.clip(np.maximum(self._change_left(), self._too_far()), 0, self.found.added.mean(axis=0))

    @property
    def added_power(self) -> list[Estimate]:
        """Each runs from what is proved to what is possible."""
        likely = self.found.added.mean(axis=0)
        low, high = np.quantile(self.found.added, [ADDED_POWER_ERROR, 1 - ADDED_POWER_ERROR], axis=0)
        # Contamination no stronger than the noise in a linear fit is invisible, and only the prior would exclude it.
        possible = np.max([likely, high, self._linear_added_power], axis=0)
        return list(map(Estimate, likely, np.minimum(self.added_power_proved, low), possible))

    @property
    def p_own_trend(self) -> float:
        """For a trend with the weights themselves, which those too weak or too strong leave.

        All the scales together give its significance. It counts only as far as it breaks the added-power gate in some
        band, at the slope that this band has too: noisy templates give opposite slopes on large and small scales.
        """
        own = self.found.selection
        slopes = np.clip(np.sign(own.joint_slope) * own.slope, 0, abs(own.joint_slope))
        size = np.sqrt(np.max(slopes**2 * own.power) / max(self.limits.max_added_power_excess, TINY))
        sigmas = min(abs(own.joint_slope) / (own.joint_error + TINY), -ndtri(PASS_ERROR / 2) * size)
        return float(2 * ndtr(-sigmas))

    @property
    def _linear_added_power(self) -> Array:
        """The power of linear regression's chance fit, less the part that is lost signal and noise."""
        return self.null.linear_error - (1 - self.linear_transfer) ** 2 * self.found.total

    @property
    def _louder(self) -> Array:
        """If the weights are exact, the weighted map is a clean sky, and any power beyond the baselines' is real."""
        return np.maximum(self.found.power_kept, 1)

    @property
    def _chance_fit(self) -> Array:
        """The mean power of linear regression's chance fit to such a sky."""
        return self._louder * self.null.linear_error

    @property
    def _z(self) -> float:
        return float(-ndtri(self.fail_error / len(self.null.bands)))

    def _change_left(self) -> Array:
        """What the map still has in common with its change from the baseline is an error, whatever made it.

        It is (slope − z·error)² times the change's power, less what chance gives to sound weights.
        """
        change = self.found.change
        shown = np.maximum(change.slope - self._z * change.error, 0) ** 2 * change.power
        return shown - self._sound_distance(self._chance_fit)

    def _too_far(self) -> Array:
        """The added power that is needed to put the map so far from every response that the data allow."""
        change = self.found.change
        may_be_exact = abs(change.joint_slope) < EXACT_SLOPE + 2 * change.joint_error
        wrong = self.fits_noise or change.joint_slope - self._z * change.joint_error > WRONG_SLOPE
        if not (self.reference_passes and (wrong or (self.all_templates_supplied and not may_be_exact))):
            return np.zeros_like(change.power)
        added, lost = np.clip([self.limits.max_added_power_excess, self.limits.max_contaminated_deficit], 0, 1e3)
        allowed = added + lost**2 * self.found.total
        # Exact weights differ from any fit by its chance overlap with the templates.
        whole = change.power - self._sound_distance(np.maximum(allowed, self._chance_fit))
        needed = added + np.maximum(whole, self.found.nonlinear_change - self._sound_distance(allowed))
        # The joint slope is set by small scales. A band whose data hold the change may be following a missing template.
        return needed * (self.all_templates_supplied | (change.slope + self._z * change.error > WRONG_SLOPE))

    def _sound_distance(self, usual: Array) -> Array:
        """How far from the mean baseline chance can put weights whose error has, on average, the power `usual`.

        The error scatters from sky to sky as linear regression's does, and the baseline has an error of its own.
        """
        null, spread = self.null, self.found.spread
        variance = usual * self._louder * null.linear_error_variance / (null.linear_error + TINY) + spread.var(axis=0)
        by_band = map(Gamma.with_moments, usual + spread.mean(axis=0), variance)
        return np.array([each.quantile(1 - self.fail_error / len(self.null.bands)) for each in by_band])
