"""Whether a corrector keeps to the interface. It says nothing of the science: that is what the controls are for."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.mocks.flat_world import FlatWorld


@dataclass(frozen=True)
class Check:
    name: str
    on: str
    problem: str | None


def conformance(method: MethodLike) -> list[Check]:
    """Every check, on a small flat world and, unless the corrector is planar, on counts on the sphere."""
    method = as_method(method)
    if method.traits.oracle:
        raise InputError(f"{method.name!r} is an oracle, which is not called as a corrector is.")
    surveys = {"a flat world": SurveySetup.of(FlatWorld(size=32), None, 0).world(0).survey}
    if not method.traits.planar:
        surveys["counts on the sphere"] = _sphere_counts()
    with one_thread():
        return [
            Check(name, on, _problem(check, method, copy.deepcopy(survey)))
            for on, survey in surveys.items()
            for name, check in CHECKS.items()
        ]


def check_corrector(method: MethodLike) -> None:
    """For a plugin's own tests: raises AssertionError with each check that failed."""
    if failed := [f"{each.name}, on {each.on}: {each.problem}" for each in conformance(method) if each.problem]:
        raise AssertionError("\n".join(failed))


def _sphere_counts() -> Survey:
    sky, rng = Sphere(16, np.arange(12 * 16**2)), stream(0, "conformance")
    geometry = sky.subset(np.flatnonzero(sky.positions[:, 2] > 0.2))
    footprint = Footprint(
        geometry, smooth_maps(geometry, 3, rng), ("A", "B", "C"), rng.uniform(0.5, 1, len(geometry.pixels))
    )
    return SurveySetup.of(Inputs(footprint), None, 0).world(0).survey


def _problem(check: Callable[[Method, Survey], str | None], method: Method, survey: Survey) -> str | None:
    try:
        return check(method, survey)
    except InputError:
        raise
    except CorrectorError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"it raised {type(error).__name__}: {error}"


def _call(method: Method, train: Survey, target: Footprint, seed: int = 1) -> Any:
    """The corrector itself, without the guards that a run puts around it."""
    return np.array(method.function(train, target, seed=seed, **method.params), dtype=float)


def _shape(method: Method, survey: Survey) -> str | None:
    shape = _call(method, survey, survey.footprint).shape
    return None if shape == (len(survey),) else f"it returned shape {shape} for {len(survey)} pixels"


def _finite(method: Method, survey: Survey) -> str | None:
    # Empty pixels have a contrast of −1, and injection takes them below it.
    values = survey.values.copy()
    values[::97], values[1::97] = -1.0, -1.2
    bad = np.count_nonzero(~np.isfinite(_call(method, replace(survey, values=values), survey.footprint)))
    return f"it returned NaN or infinity in {bad} pixels, with some contrasts at and below −1" if bad else None


def _repeatable(method: Method, survey: Survey) -> str | None:
    first, _, again = (
        _call(method, each := copy.deepcopy(replace(survey, values=values)), each.footprint, seed)
        for values, seed in ((survey.values, 1), (survey.values[::-1], 2), (survey.values, 1))
    )
    same = np.array_equal(first, again, equal_nan=True)
    return None if same else "the same data and seed gave another prediction: use the seed given, and keep no state"


def _inputs_unchanged(method: Method, survey: Survey) -> str | None:
    target = copy.deepcopy(survey.footprint)
    arrays = {"train.values": survey.values}
    for name, each in {"train": survey.footprint, "target": target}.items():
        arrays |= {f"{name}.templates": each.templates, f"{name}.weights": each.coverage}
    before = copy.deepcopy(arrays)
    _call(method, survey, target)
    changed = [name for name in arrays if not np.array_equal(arrays[name], before[name])]
    return f"it changed {', '.join(changed)}" if changed else None


def _unseen_pixels(method: Method, survey: Survey) -> str | None:
    held_out = survey.geometry.blocks(16) % 4 == 1
    method.predict(survey.subset(np.flatnonzero(~held_out)), survey.footprint.subset(np.flatnonzero(held_out)), 1)
    return None


CHECKS = {
    "shape": _shape,
    "finite values": _finite,
    "repeatability": _repeatable,
    "inputs left unchanged": _inputs_unchanged,
    "prediction on unseen pixels": _unseen_pixels,
}
