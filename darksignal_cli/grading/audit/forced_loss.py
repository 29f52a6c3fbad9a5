"""The share of the signal that a least-squares fit takes by chance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from scipy.sparse import csr_array

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.span import Span
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.sphere import degraded
from darksignal_cli.mocks.fields import GaussianField
from darksignal_cli.statistics.band_response import band_power
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out

# Large scales have few modes and need many mocks, but few pixels. Small scales need every pixel, but few mocks.
LARGE_SCALE_MOCKS, SMALL_SCALE_MOCKS = 48, 4
MANY_MODES = 20_000
COARSEST_NSIDE = 128


def forced_losses(
    footprint: Footprint, spans: list[Span], spectrum: Spectrum, bands: Sequence[Band], seed: int
) -> list[tuple[Estimate, ...]]:
    """⟨s, Ps⟩/⟨s, s⟩, the share of a signal s that the least-squares fit P takes, with axes (band, span).

    Only the signal in and near a band takes part in that band's loss.
    """
    losses = []
    for large, group in groupby(bands, lambda band: band.modes < MANY_MODES):
        own = list(group)
        cells, fits = _on_cells(footprint, spans, max(COARSEST_NSIDE, 1 << (own[-1].high - 1).bit_length()))
        scales = cells.geometry.scales
        field = GaussianField(cells.geometry, spectrum.at(scales) * (scales < 2 * own[-1].high))
        count = LARGE_SCALE_MOCKS if large else SMALL_SCALE_MOCKS
        signals = (field(stream(seed, "forced loss", index)) for index in range(count))
        power = leave_one_out([band_power(cells, own, [s, *(span.project(s) for span in fits)]) for s in signals])
        shares = Jackknife(power[..., 0, 1:] / power[..., 0, :1])
        losses += [shares[index].estimates() for index in range(len(own))]
    return losses


def _on_cells(footprint: Footprint, spans: list[Span], nside: int) -> tuple[Footprint, list[Span]]:
    """Each basis map averaged over cells. For a signal that is constant in each, the fit's coefficients are exact."""
    geometry, cell = degraded(footprint.geometry, nside)
    if geometry is footprint.geometry:
        return footprint, spans
    totals = np.bincount(cell, footprint.coverage)
    means = csr_array((footprint.coverage / totals[cell], (cell, np.arange(len(cell)))))
    fits = [replace(span, coverage=totals / totals.sum(), basis=means @ span.basis) for span in spans]
    return Footprint(geometry, np.empty((len(totals), 0)), (), totals / totals.max()), fits
