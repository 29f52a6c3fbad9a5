"""Which pixels to mask, and how much signal choosing them from the data erases."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics.outliers import OUTLIER_SIGMAS, deviations

# A pixel has extreme leverage if it sets this share of its own fitted value, and this many times the usual share.
MAX_LEVERAGE = 0.01
MAX_RELATIVE_LEVERAGE = 20
# Outliers are masked beyond the first of these at which that erases little enough.
THRESHOLDS = (OUTLIER_SIGMAS, 9.0, 15.0, 30.0, 100.0)
# Large maps need fewer mock signals, since each holds more outliers.
MOCKS = (2, 16)
MOCK_PIXELS = 500_000
# More of a mock signal than this would widen the map's scatter, and so move the threshold.
NUDGE = 0.25


@dataclass(frozen=True)
class Cut:
    kind: str
    """outliers, tail, weight or leverage."""
    reason: str
    pixels: int
    area: float
    """The share of the covered area."""
    rows: Flags = field(metadata=NOT_IN_JSON, repr=False)

    @classmethod
    def of(cls, kind: str, reason: str, rows: Flags, coverage: Array) -> Self:
        return cls(kind, reason, int(rows.sum()), float(coverage @ rows / coverage.sum()), rows)

    def phrase(self) -> str:
        kind = "outlying " if self.kind == "outliers" else ""
        return f"{self.pixels:,} {kind}pixel{'s' * (self.pixels > 1)} with {self.reason}"


def with_mean_in(values: Array, rows: Index, coverage: Array) -> Array:
    """The map with these rows set to the mean of the rest."""
    values, trusted = values.copy(), coverage.copy()
    trusted[rows] = 0
    values[rows] = np.average(values, weights=trusted)
    return values


def extreme_leverage(footprint: Footprint) -> Flags:
    """By the diagonal of the linear fit's hat matrix, h = W·(1 + |b|²), for the orthonormal basis b."""
    span = footprint.span
    leverage = span.coverage * (1 + np.einsum("ij,ij->i", span.basis, span.basis))
    return leverage > max(MAX_LEVERAGE, MAX_RELATIVE_LEVERAGE * leverage.mean())


def safe_threshold(setup: SurveySetup, corrected: Array, max_erased: float) -> tuple[float, float]:
    """The least of THRESHOLDS at which masking outliers erases at most `max_erased`, and the share that it erases.

    A pixel near the threshold is masked when the signal is high there and kept when it is low, which erases signal.
    So ε = NUDGE times a mock signal s is added to the data and then taken away, and the masks M± are found again. The
    share erased is Σ W·(M₊ − M₋)·δ·s / 2εΣ W·s², for the corrected contrast δ. The rule is local, so every scale loses
    alike.
    """
    survey, fitted = setup.survey, setup.fitted_response
    assert survey is not None and fitted is not None
    overlaps, power = np.zeros(len(THRESHOLDS)), 0.0
    for index in range(int(np.clip(MOCK_PIXELS // len(survey), *MOCKS))):
        signal = setup.recipe.draw_signal(stream(setup.seed, "masking", index))
        signal = signal.clip(-1, 1) if survey.multiplicative else signal
        change = NUDGE * signal * (1 + survey.values if survey.multiplicative else 1)
        up, down = (np.abs(deviations(replace(survey, values=survey.values + d), fitted)) for d in (change, -change))
        weighted = survey.coverage * corrected * signal
        overlaps += [weighted @ (1.0 * (up > each) - (down > each)) for each in THRESHOLDS]
        power += 2 * NUDGE * float(survey.coverage @ signal**2)
    safe = ((each, float(lost)) for each, lost in zip(THRESHOLDS, overlaps / power, strict=True) if lost <= max_erased)
    return next(safe, (np.inf, 0.0))
