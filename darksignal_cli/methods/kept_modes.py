"""Fitting the lowest multipoles alongside any corrector's templates, without removing them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from darksignal_cli.core.corrector import SELECTION_FLOOR, apply_prediction
from darksignal_cli.core.joint_fit import inverse_kept
from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere

NAMES = {"dipole": 1, "quadrupole": 2, "octopole": 3}
# Up to here there are 120 modes, and each takes a map's memory.
MAX_MULTIPOLE = 10
MAX_FITS = 4
# The fit stops once the modes would move by less than this share of the error that white noise alone gives them.
TOLERANCE = 0.2


def checked_multipoles(modes: str | int | Sequence[str | int]) -> tuple[int, ...]:
    """From names or numbers, which may be joined by commas."""
    words = ",".join(map(str, [modes] if isinstance(modes, str | int) else modes)).lower().split(",")
    known = NAMES | {str(ell): ell for ell in range(1, MAX_MULTIPOLE + 1)}
    if unknown := [word for word in words if word.strip() not in known and words != [""]]:
        raise InputError(f"`keep_modes` takes {', '.join(NAMES)} or ℓ from 1 to {MAX_MULTIPOLE}, not {unknown[0]!r}.")
    return tuple(sorted({known[word.strip()] for word in words if word}))


def predict_keeping(
    multipoles: Sequence[int], predict: Callable[[Survey, Footprint], Array], survey: Survey, target: Footprint
) -> Array:
    """The corrector's prediction for the map without the modes, whose amplitudes a are fitted along with it.

    a solves ⟨Y, corrected(δ − a·Y)⟩ = 0: once the modes Y are taken out and the rest is corrected, none of them is
    left. Each step takes linear regression's response for the corrector's, so for least squares the first is exact,
    and Broyden's update mends it for others. The prediction holds no a·Y, so the modes stay in the corrected map.
    """
    modes, templates = _modes(survey.footprint, multipoles), survey.footprint.span

    def residual(values: Array) -> Array:
        return values - templates.project(values)

    inverse = inverse_kept(modes, residual)
    amplitudes: Array = inverse @ modes.coefficients(residual(survey.values))
    step: Array = np.zeros_like(amplitudes)
    before = step
    for _ in range(MAX_FITS):
        rest = _without(survey, modes.basis @ amplitudes)
        prediction = predict(rest, rest.footprint)
        corrected = apply_prediction(rest, prediction).corrected
        left = modes.coefficients(corrected)
        if abs(left @ inverse @ left) <= TOLERANCE**2 * modes.rank * modes.variance(corrected) / len(survey):
            break
        # A corrector that absorbs less than linear regression would make plain steps overshoot.
        if (overshoot := step @ inverse @ (before - left)) > step @ step:
            inverse = inverse + np.outer(step - inverse @ (before - left), step @ inverse) / overshoot
        step, before = inverse @ left, left
        amplitudes = amplitudes + step
    return prediction if target is survey.footprint else predict(rest, target)


def _modes(footprint: Footprint, multipoles: Sequence[int]) -> Span:
    geometry = footprint.geometry
    if not isinstance(geometry, Sphere):
        raise InputError("`keep_modes` needs maps on the sphere.")
    ell = np.sqrt(np.arange((max(multipoles) + 1) ** 2)).astype(int)
    return Span.of(geometry.maps_from(np.eye(len(ell))[np.isin(ell, multipoles)]).T, footprint.coverage)


def _without(survey: Survey, pattern: Array) -> Survey:
    if not survey.multiplicative:
        return replace(survey, values=survey.values - pattern)
    return replace(survey, values=(1 + survey.values) / np.maximum(1 + pattern, SELECTION_FLOOR) - 1)
