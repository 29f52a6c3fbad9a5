"""The correctors whose weights the calibration benchmark audits. Each is an ordinary corrector or an oracle."""

from functools import partial

import numpy as np

import darksignal_cli as ds
from darksignal_cli.core.span import Span
from darksignal_cli.methods.linear import linear
from darksignal_cli.methods.whitened.fit import whitened
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.mocks.responses import standardised_templates

CANDIDATES, PICKED = 100, 8


@ds.corrector(oracle=True)
def true(world: ds.World, target: ds.Footprint, *, seed: int) -> np.ndarray:
    return world.ideal_prediction


def squares(train: ds.Survey, target: ds.Footprint, *, seed: int) -> np.ndarray:
    """Least squares on each template and its square."""
    standard = np.clip(standardised_templates(train.footprint), -5, 5)
    columns = np.hstack([train.templates, standard**2])
    return Span.of(columns, train.coverage).predict(train.values, columns)


def scaled(train: ds.Survey, target: ds.Footprint, *, seed: int, factor: float) -> np.ndarray:
    return factor * whitened(train, target, seed=seed)


def inverted(train: ds.Survey, target: ds.Footprint, *, seed: int) -> np.ndarray:
    return 1 / np.maximum(1 + whitened(train, target, seed=seed), 0.1) - 1


def noisy(train: ds.Survey, target: ds.Footprint, *, seed: int, share: float) -> np.ndarray:
    """With white noise whose s.d. is `share` of the data's."""
    noise = np.random.default_rng(seed).standard_normal(len(target))
    return whitened(train, target, seed=seed) + share * np.sqrt(train.footprint.span.variance(train.values)) * noise


def with_picked_templates(train: ds.Survey, seed: int) -> ds.Footprint:
    """The footprint, with the few of many irrelevant maps that happen to fit the data best."""
    span = train.footprint.span
    candidates = smooth_maps(train.geometry, CANDIDATES, np.random.default_rng(seed))
    overlaps = np.abs((span.coverage * (train.values - span.project(train.values))) @ candidates)
    templates = np.hstack([train.templates, candidates[:, np.argsort(-overlaps)[:PICKED]]])
    return train.footprint.with_templates(templates, (*train.template_names, *(f"PICK_{i}" for i in range(PICKED))))


def cherry_picked(train: ds.Survey, target: ds.Footprint, *, seed: int) -> np.ndarray:
    footprint = with_picked_templates(train, seed)
    return linear(ds.Survey(footprint, train.values, True), footprint, seed=seed)


HIDDEN = "true, one template withheld"
PICKED_SUPPLIED = "picked on the data, picks supplied"
QUICK = {
    "true": ds.Method(true),
    HIDDEN: ds.Method(true),
    "linear": ds.Method("linear"),
    "linear + squares": ds.Method(squares),
    "whitened": ds.Method("whitened"),
    "under-corrected, 0.5": ds.Method(scaled, {"factor": 0.5}),
    "under-corrected, 0.85": ds.Method(scaled, {"factor": 0.85}),
    "rescaled, 1.5": ds.Method(scaled, {"factor": 1.5}),
    "inverted": ds.Method(inverted),
    "faint noise": ds.Method(noisy, {"share": 0.02}),
    "strong noise": ds.Method(noisy, {"share": 0.6}),
    "picked on the data, picks withheld": ds.Method(cherry_picked),
    PICKED_SUPPLIED: ds.Method(cherry_picked),
}
_blocks = partial(ds.Method, crossfit="blocks")
SLOW = {
    "boosting, 30 × 4 leaves": ds.Method("gbm", {"trees": 30, "leaves": 4}),
    "boosting, 60 × 8 leaves": ds.Method("gbm", {"trees": 60, "leaves": 8}),
    "boosting, 200 × 31 leaves": ds.Method("gbm"),
    "boosting, 60 × 8, block folds": _blocks("gbm", {"trees": 60, "leaves": 8}),
    "boosting, 100 × 31, block folds": _blocks("gbm", {"trees": 100}),
    "boosting, 100 × 31, pixel folds": ds.Method("gbm", {"trees": 100}, crossfit="pixels"),
    "forest, depth 6": ds.Method("forest", {"trees": 12, "depth": 6}),
    "forest, depth 20": ds.Method("forest", {"trees": 12, "depth": 20}),
    "forest, depth 10, block folds": _blocks("forest", {"trees": 8}),
    "network, 8 × 2": ds.Method("mlp", {"width": 8, "epochs": 12}),
    "network, 48 × 2": ds.Method("mlp", {"epochs": 20}),
    "network, 16 × 2, block folds": _blocks("mlp", {"width": 16, "epochs": 8}),
}
METHODS = QUICK | SLOW
# How often each family is drawn. Trees and networks are slow to fit, and seldom hard to judge.
SHARES = dict.fromkeys(QUICK, 12) | dict.fromkeys(SLOW, 3) | {HIDDEN: 4, PICKED_SUPPLIED: 1}
CONTROLLED = ("linear", "linear + squares", "whitened", "under-corrected, 0.85", "boosting, 30 × 4 leaves")
