"""Grading a saved model on cubes that it has never seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import record_file
from darksignal_tau.cubes import check_layout
from darksignal_tau.evaluation import Evaluation, Examiner, noise_name
from darksignal_tau.model import load_model
from darksignal_tau.reading import Reader
from darksignal_tau.results import Graded, describe, judgement, provenance
from darksignal_tau.samples import one_of_each_box
from darksignal_tau.settings import MAX_NOISE, NOISE_LEVELS, Limits
from darksignal_tau.suite import Suite

MIN_BOXES = 20
BEYOND_THE_SUITE = "Other noise levels, cosmologies and ranges of τ: give --noise, or audit on another suite."


@dataclass(frozen=True)
class Audit(Graded):
    conditions: tuple[Evaluation, ...]


def audit(model_path: Path, suite: Suite, noise: Sequence[float], limits: Limits, seed: int, reader: Reader) -> Audit:
    """With no `noise`, a model trained at one level of noise is tested at that, and any other at the paper's."""
    model, manifest = load_model(model_path), suite.manifest
    card = model.card
    check_layout(manifest.layout, card.layout, suite.folder)
    usual = card.tested_noise if card.noise else (0.0, *NOISE_LEVELS)
    levels = sorted(set(noise or usual))
    if not all(0 <= level <= MAX_NOISE for level in levels):
        raise InputError(f"--noise is a share of the variance, from 0 to {MAX_NOISE}.")

    seen = np.isin(suite.fingerprints(card.mode, np.arange(manifest.cubes)), model.seen)
    rows = one_of_each_box(suite, np.flatnonzero(~np.isin(suite.box, suite.box[seen])))
    if len(rows) < MIN_BOXES:
        raise InputError(
            f"{suite.folder} has {len(rows)} independent boxes that the model has not seen, "
            f"and an audit needs at least {MIN_BOXES}."
        )
    examiner = Examiner(model, None, limits, seed, reader)
    conditions = tuple(examiner.evaluate(noise_name(level), suite, rows, level) for level in levels)
    note = (
        f"Graded on {len(rows):,} of {manifest.cubes:,} cubes: one from each box, "
        f"leaving out {seen.sum():,} that the model was trained or calibrated on."
    )
    files = (record_file(model_path, "model"), *suite.record())
    return Audit(
        provenance(seed, files, model=card, noise=levels, limits=limits, device=reader.device),
        describe(manifest.layout, len(rows), manifest.simulation is not None, note),
        **judgement([gate for each in conditions for gate in each.gates], BEYOND_THE_SUITE),
        conditions=conditions,
    )
