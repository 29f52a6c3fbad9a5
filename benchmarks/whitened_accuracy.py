"""The error of `whitened` on the CatWISE footprint, beside linear regression and boosting.

    python benchmarks/whitened_accuracy.py DATA_FOLDER

The corrector was developed on other seeds. Its basis was designed on the selection functions marked *.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import erf

import darksignal_cli as ds
from darksignal_cli.core.seeds import stream
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.responses import standardised_templates

SEED, MOCKS, NULL_MOCKS, SELECTION_SD = 271828, 16, 100, 0.08


def unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def eased(values: np.ndarray) -> np.ndarray:
    return np.arcsinh(unit(values))


def above(values: np.ndarray, share: float) -> np.ndarray:
    return 1.0 * (values > np.quantile(values, share))


# Each takes four templates, chosen at random, standardised and cut at ±5.
SHAPES = {
    "Nonlinear: erf + square + product": lambda a, b, c, d: (
        unit(erf(a)) + unit(eased(b) ** 2) - unit(eased(c) * eased(d))
    ),
    "Nonlinear, with the tails left in *": lambda a, b, c, d: unit(a / (1 + np.abs(a))) - unit(b**2) + unit(c * d),
    "Steps in three templates": lambda a, b, c, d: above(a, 0.35) - above(b, 0.8) + 0.7 * above(c, 0.6),
    "Staircase in one template": lambda a, b, c, d: above(a, 0.15) + above(a, 0.5) + above(a, 0.9),
    "Corner: a step on one side of another *": lambda a, b, c, d: above(a, 0.4) * above(b, 0.4),
    "Product of exponentials *": lambda a, b, c, d: np.exp(0.3 * a - 0.3 * b + 0.2 * c),
    "Outside the basis: the larger of two": lambda a, b, c, d: np.maximum(a, b),
    "Outside the basis: a bump in two": lambda a, b, c, d: np.exp(-(a**2 + b**2)),
    "Outside the basis: a step in a sum *": lambda a, b, c, d: above(a + b, 0.6),
    "Outside the basis: a wave in a sum *": lambda a, b, c, d: np.sin(2 * (a + b)),
    "Outside the basis: a three-way product": lambda a, b, c, d: np.tanh(a) * np.tanh(b) * np.tanh(c),
}


def row(name: str, sky, shape, mocks: int, template_noise: float = 0.0) -> None:
    standard, errors, kept_terms = standardised_templates(sky.footprint), [], []
    for index in range(mocks):
        rng = stream(SEED, name, index)
        chosen = np.clip(standard[:, rng.choice(standard.shape[1], 4, replace=False)], -5, 5)
        world = sky.observe(sky.draw_signal(rng), shape and SELECTION_SD * unit(shape(*chosen.T)), rng)
        survey = world.survey
        if template_noise:
            noisy = np.clip(standard, -5, 5) + template_noise * rng.standard_normal(standard.shape)
            survey = replace(survey, footprint=sky.footprint.with_templates(noisy, survey.template_names))
        kept_terms.append(bool(ds.Method("whitened").fit_model(survey).terms) if shape is None else True)
        fits = [ds.Method(each).correct(survey, index) for each in ("whitened", "linear", "gbm")[: 2 + (index < 3)]]
        found = [np.var(fit.corrected - world.signal - world.noise) / np.var(world.signal) for fit in fits]
        errors.append(found + [np.nan] * (3 - len(found)))
    own, linear, boosted = np.array(errors).T
    false_terms = f" (a false term in {np.mean(kept_terms):.0%})" if shape is None else ""
    spread = f"{own.mean():.4f} ± {own.std(ddof=1) / np.sqrt(mocks):.4f} | {own.max():.3f}"
    print(f"| {name}{false_terms} | {spread} | {linear.mean():.4f} | {np.nanmean(boosted):.3f} |", flush=True)


def main() -> None:
    inputs = ds.load(None, Path(sys.argv[1]) / "catwise/templates.fits")
    sky, nonlinear = SurveySetup.of(inputs, None, SEED).recipe, next(iter(SHAPES.values()))
    steep = ds.Spectrum.power_law(sky.footprint.geometry, 2.2, 3).with_sd(sky.footprint.geometry, sky.signal_sd)
    print("| Selection | `whitened` | Its worst mock | `linear` | `gbm` |\n| --- | --- | --- | --- | --- |")
    row("None", sky, None, NULL_MOCKS)
    for name, shape in SHAPES.items():
        row(name, sky, shape, MOCKS)
    row("None, signal ∝ (ℓ + 3)^−2.2", sky.with_spectrum(steep), None, NULL_MOCKS)
    row("The first shape, 5 galaxies a pixel", replace(sky, noise=1 / 5), nonlinear, MOCKS)
    row("The first shape, template noise 0.5σ", sky, nonlinear, MOCKS, template_noise=0.5)


if __name__ == "__main__":
    with one_thread():
        main()
