"""From a control's mocks to its figures and its gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.geometry.bands import Band
from darksignal_cli.grading.controls.trials import FITTED, SELECTIONS, SPURIOUS, STRONG, ZERO, Control
from darksignal_cli.grading.gates import Gate, Gates
from darksignal_cli.statistics.band_response import BandResponse
from darksignal_cli.statistics.decomposition import Decomposition, Transfer, estimate
from darksignal_cli.statistics.jackknife import Jackknife, Sums, pooled

# The selections are only what the data allow, so leftover power withholds a PASS at its limit, and gives a FAIL at
# this many times the limit: by default, where it exceeds the signal itself.
LEFTOVER_TO_FAIL = 4
FORCED_LOSS, LEFTOVER = "forced_loss", "leftover"
WORDS = {
    "total_transfer": "the total transfer",
    "clean_transfer": "the clean transfer",
    "transfer": "the transfer",
    "erased": "the signal lost beyond linear regression",
    "added_power": "the false power added beyond linear regression",
    "removal": "the contamination removed",
    "removal_short": "the removal short of linear regression's",
    "removal_beyond": "the removal beyond linear regression's",
    LEFTOVER: "the false power left in",
    FORCED_LOSS: "linear regression's own loss",
}


@dataclass(frozen=True)
class BandFigures:
    """Powers are relative to the signal's. A figure that the control does not measure is None."""

    band: Band
    transfer: Estimate
    linear_transfer: Estimate
    added_power: Estimate | None = None
    linear_added_power: Estimate | None = None
    power_bias: Estimate | None = None
    leftover_power: Estimate | None = None


@dataclass(frozen=True)
class ControlFigures:
    name: Control
    mocks: int
    bands: tuple[BandFigures, ...] = ()
    transfer: Transfer | None = None
    linear_transfer: Transfer | None = None
    removal: Estimate | None = None
    linear_removal: Estimate | None = None


def grade(
    control: Control, trials: Sequence[Sums], bands: Sequence[Band], gates: Gates, with_data: bool
) -> tuple[ControlFigures, list[Gate]]:
    """The gates of one control, from the sums of its mocks.

    A band's gate compares the method with linear regression on the same mocks: erased = T_linear − T, and added
    power = A − A_linear, where T and A are those of `BandResponse`.
    """
    sums = pooled(trials)
    found: list[Gate] = []

    def gate(quantity: str, statistic: Jackknife | None, side: Literal["min", "max"], limit: float) -> None:
        assert statistic is not None
        parts = [(statistic, None)] if statistic.rows.ndim == 1 else [(statistic[i], b) for i, b in enumerate(bands)]
        name = f"{control.id}.{quantity}"
        found.extend(Gate(control, WORDS[quantity], part, side, limit, band, id=name) for part, band in parts)

    if control in SELECTIONS:
        transfer, linear, leftover = (
            Jackknife(sums[key] / sums["signal"]) for key in ("kept", "linear_kept", "leftover")
        )
        gate("erased", linear - transfer, "max", gates.max_contaminated_deficit)
        gate("transfer", transfer, "max", gates.max_transfer)
        if control is FITTED and with_data:
            gate(LEFTOVER, leftover, "max", gates.max_leftover_power)
        by_band = zip(bands, transfer.estimates(), linear.estimates(), leftover.estimates(), strict=True)
        rows = tuple(BandFigures(band, own, theirs, leftover_power=left) for band, own, theirs, left in by_band)
        return ControlFigures(control, len(trials), rows), found

    parts, linear_parts = Decomposition.of(sums["split"]), Decomposition.of(sums["linear_split"])
    rows = ()
    if control in (ZERO, SPURIOUS):
        own, theirs = BandResponse.of(sums["power"], 2), BandResponse.of(sums["power"], 3)
        columns = (own.transfer, theirs.transfer, own.added_power, theirs.added_power, own.power_bias)
        rows = tuple(map(BandFigures, bands, *(column.estimates() for column in columns)))
        if gates.paper:
            gate("total_transfer", parts.total, "min", gates.min_clean_transfer)
        else:
            gate("clean_transfer", parts.clean, "min", gates.min_clean_transfer)
            gate(
                "erased",
                theirs.transfer - own.transfer,
                "max",
                gates.max_transfer_deficit,
            )
            gate("transfer", own.transfer, "max", gates.max_transfer)
            excess = own.added_power - theirs.added_power
            gate("added_power", excess, "max", gates.max_added_power_excess)
            if control == ZERO:
                gate(FORCED_LOSS, theirs.transfer.map(lambda kept: 1 - kept), "max", gates.max_forced_loss)
    elif control == STRONG:
        assert parts.removal and linear_parts.removal
        gate("removal", parts.removal, "min", gates.min_removal)
        if not gates.paper:
            gate("removal", parts.removal, "max", gates.max_removal)
            for quantity, sign in (("removal_short", -1), ("removal_beyond", 1)):
                gap = _removal_gap(parts.removal, linear_parts.removal, sign, gates.max_removal_gap)
                gate(quantity, gap, "max", gates.max_removal_gap)
    removals = estimate(parts.removal), estimate(linear_parts.removal)
    return ControlFigures(control, len(trials), rows, parts.transfer, linear_parts.transfer, *removals), found


def _removal_gap(removal: Jackknife, linear: Jackknife, sign: int, tolerance: float) -> Jackknife:
    """The gap to linear regression in one direction, less any part that only brings removal closer to 1.

    gap = sign·(R − R_linear) − max(2·sign·(1 − R_linear) − tolerance, 0), for removals R.
    """
    closer = np.maximum(2 * sign * (1 - linear.rows) - tolerance, 0)
    return Jackknife(sign * (removal.rows - linear.rows) - closer)
