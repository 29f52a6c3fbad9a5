"""The share of the sample's correlation with a tracer that fixed weights take away.

The tracer κ follows the same matter as the galaxies, and knows nothing of their imaging. So a true selection function
F = 1/weight does not correlate with it, and one that absorbed signal does. With δ the uncorrected contrast, a band
loses

    e = C^{Fκ} / C^{δκ}.

That needs no mock of the selection and no model of the method. It is the loss in the cross-correlation only: an overfit
absorbs shot noise too, and takes more from the auto-spectrum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.gates import FAIL_ERROR, PASS_ERROR
from darksignal_cli.grading.tracer.measurement import TracerMeasurement
from darksignal_cli.statistics.tracer_cross import Ratio, TracerCross

INTERVAL_ERROR = 0.025


@dataclass(frozen=True)
class ErasedShare:
    band: Band
    erased: Estimate
    """Its interval is unbounded where the sample's own correlation with the tracer is too weak."""
    as_stored: float | None
    """The share with the imprint of the tracer's mask left in, where it had one."""
    chance_loss: float
    """What linear regression on the templates loses, on average, on mocks whose templates hold no signal."""
    verdict: Verdict
    """PASS excludes |e| − chance_loss above the limit, and FAIL shows it."""
    suspicious: bool
    """The best estimate breaks the limit, and its interval excludes the chance loss."""
    foreground_explains: bool
    """The verdict would be another without the declared foregrounds, so it is INCONCLUSIVE."""


def erased_shares(
    measured: TracerMeasurement, weights: Array, chance: Array, limit: float, tests: int = 1
) -> tuple[ErasedShare, ...]:
    """For each band and last for them all, as is `chance`. `weights` are on the whole footprint."""
    runs = np.vstack([np.eye(len(measured.bands)), np.ones(len(measured.bands))])
    selection = 1 / weights[measured.rows]
    modes = measured.cross.modes([selection])[0]
    plain = _ratios(measured, measured.cross, modes, runs)
    cleaned = measured.without_foregrounds
    without = plain if cleaned is measured.cross else _ratios(measured, cleaned, modes, runs)
    stored: Sequence[float | None] = [None] * len(runs)
    if raw := measured.as_stored:
        stored = (runs @ raw.sums(modes) / (runs @ measured.denominator(raw)[0])).tolist()
    shares = []
    for run, ratio, other, loss, as_stored in zip(runs, plain, without, chance, stored, strict=True):
        verdict, second = (
            _verdict(each, limit + loss, FAIL_ERROR / (2 * len(runs) * tests)) for each in (ratio, other)
        )
        value, (low, high) = ratio[0].value, ratio[0].limits(INTERVAL_ERROR)
        # The imprint is only a model, so taking it out may not be what makes a FAIL.
        if verdict is Verdict.FAIL and as_stored is not None and as_stored * np.sign(value) < limit + loss:
            verdict = second = Verdict.INCONCLUSIVE
        shares.append(
            ErasedShare(
                measured.span_of(run),
                Estimate(value, low, high),
                as_stored,
                float(loss),
                verdict if second is verdict else Verdict.INCONCLUSIVE,
                bool(abs(value) > limit + loss and (low > loss or high < -loss)),
                verdict is not Verdict.INCONCLUSIVE and second is not verdict,
            )
        )
    return tuple(shares)


def chance_losses(measured: TracerMeasurement, footprint: Footprint, signal_power: Array) -> Array:
    """Linear regression's mean e on mocks, by band and last for all. `signal_power` is C at each mode.

    With tₖ orthonormal in the templates, the fit to a signal s is Σₖ tₖ·⟨tₖ, s⟩. Its mean cross-power with s is
    Σₖ X(tₖ, C∗tₖ), so the mean over mocks has a closed form. It is never the e measured for linear regression's
    own weights, which includes any signal that the templates hold.
    """
    geometry, span, cross = footprint.geometry, footprint.span, measured.cross
    power = signal_power * (geometry.mode_scales >= measured.tracer.lmin)
    lost = np.zeros(len(measured.bands))
    for column in span.basis.T:
        shared = geometry.maps_from(geometry.modes((span.coverage * column)[None]) * power / geometry.pixel_area)[0]
        lost += measured.band_sums(np.prod(cross.modes([column[measured.rows], shared[measured.rows]]), axis=0))
    total = measured.band_sums(power)
    return np.maximum(np.r_[lost / total, lost.sum() / total.sum()], 0)


def overstated_band(measured: TracerMeasurement, largest_signal: Array) -> Band | None:
    """A band where the user's cross-spectrum exceeds √(C^δδ·C^κκ), as none can. It would make any e look small."""
    if measured.survey is not None:
        return None
    geometry, bands = measured.footprint.geometry, measured.bands
    given = measured.denominator(measured.cross)[0] / measured.band_sums(np.ones_like(largest_signal))
    powers = band_means(geometry, bands, np.array([largest_signal, measured.cross.tracer**2]))
    # The tracer's measured power may be 3σ low.
    bound = np.sqrt(powers.prod(axis=0) * (1 + 3 * np.sqrt([2 / band.modes for band in bands])))
    return next((band for band, over in zip(bands, given > bound, strict=True) if over), None)


def _ratios(
    measured: TracerMeasurement, cross: TracerCross, selection: Array, runs: Array
) -> list[tuple[Ratio, Ratio]]:
    """For each run, e with the errors of chance, and with the scatter between parts of the footprint."""
    total, scatter = (runs @ each for each in measured.denominator(cross))
    held, own_parts = runs @ cross.sums(selection), runs @ cross.unevenness(selection)
    parts = 0 * own_parts if measured.data_modes is None else runs @ cross.unevenness(measured.data_modes)
    ratios = []
    for i, own in enumerate(runs @ cross.scatter(selection)):
        by_chance, by_parts = np.array([own, scatter[i]]), np.array([own_parts[i], parts[i]])
        covariance = by_chance @ by_chance.T
        if measured.survey is None:
            # This sky's own correlation scatters about the user's spectrum.
            covariance[1, 1] = total[i] ** 2 / measured.span_of(runs[i]).modes
        ratio = Ratio(held[i], total[i], covariance, cross.degrees_of_freedom(own - scatter[i] * held[i] / total[i]))
        ratios.append((ratio, Ratio(held[i], total[i], by_parts @ by_parts.T, parts.shape[1] - 1)))
    return ratios


def _verdict(ratios: tuple[Ratio, Ratio], limit: float, fail_error: float) -> Verdict:
    """A FAIL must also stand against the scatter between parts, so that no one flaw in the tracer can cause it."""
    lows, highs = zip(ratios[0].limits(fail_error), ratios[1].limits(FAIL_ERROR), strict=True)
    if min(lows) > limit or max(highs) < -limit:
        return Verdict.FAIL
    low, high = ratios[0].limits(PASS_ERROR)
    return Verdict.PASS if -limit <= low and high <= limit else Verdict.INCONCLUSIVE
