"""From a study's settings to its runs."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from itertools import product
from typing import Any

import numpy as np

from darksignal_cli.core.results import plain
from darksignal_cli.errors import InputError
from darksignal_cli.methods.labels import by_label, full_label
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.registry import ENTRY_POINT_GROUP
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.paper.study.config import Protocol, Scheme, Slice, StudyConfig
from darksignal_cli.paper.study.origin import code_version, simulator_fingerprint

MAX_RUNS = 500_000
CONFIGURATION = ("world", "method", "simulator", "seed", "replicate", "protocol", "sky", "trained_on")


@dataclass(frozen=True, eq=False)
class Variant:
    """A method at one rung of its ladder, under one cross-fitting scheme."""

    label: str
    method: Method
    code: str
    scheme: Scheme
    rung: int | None
    default: bool

    @cached_property
    def description(self) -> dict[str, Any]:
        return plain(self.method.describe()) | {"code": self.code}


@dataclass(frozen=True, eq=False)
class Run:
    world: FlatWorld
    simulator: str
    seed: int
    replicate: int
    variant: Variant
    protocol: Protocol = "fit"
    sky: str = "same"
    trained_on: str | None = None

    @property
    def configuration(self) -> dict[str, Any]:
        """All that decides the result."""
        described = {"world": vars(self.world), "method": self.variant.description}
        return {name: described.get(name) or getattr(self, name) for name in CONFIGURATION}

    @cached_property
    def id(self) -> str:
        """Slices that ask for the same run share it, and so do later studies in the same folder."""
        return run_id(self.configuration)


def run_id(record: Mapping[str, Any]) -> str:
    """A digest of a run's configuration. It leaves out DarkSignal's version, so that a study outlives an upgrade."""
    method = record["method"] | {"code": str(record["method"].get("code")).partition("+")[2]}
    configuration = {name: record[name] for name in CONFIGURATION} | {"method": method}
    return "r" + hashlib.sha256(json.dumps(configuration, sort_keys=True).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class StudyPlan:
    slices: dict[str, list[Run]]
    added: tuple[str, ...]
    """The labels of the methods that were added to every slice."""
    not_installed: tuple[str, ...]

    @cached_property
    def runs(self) -> dict[str, Run]:
        return {run.id: run for runs in self.slices.values() for run in runs}


def plan_study(config: StudyConfig, added: Sequence[Method], seed: int) -> StudyPlan:
    absent = set(config.optional) - metadata.entry_points(group=ENTRY_POINT_GROUP).names
    simulator = simulator_fingerprint()
    codes: dict[str, str] = {}
    slices: dict[str, list[Run]] = {}
    for name, part in config.slices.items():
        entries = config.methods if part.methods is None else part.methods
        listed = [Method(each.name, each.params, each.crossfit) for each in entries if each.name not in absent]
        if not (listed or added):
            raise InputError(f"The slice {name!r} has no method. List some under methods, or pass `method`.")
        methods = by_label([*listed, *added])
        codes |= {label: code_version(method) for label, method in methods.items() if label not in codes}
        variants = [each for label, method in methods.items() for each in _variants(label, method, codes[label], part)]
        axes: Any = (config.worlds_of(name), range(part.seeds or config.seeds), variants, dict.fromkeys(part.skies))
        if sum(map(len, slices.values())) + np.prod([len(axis) for axis in axes]) > MAX_RUNS:
            raise InputError(f"With the slice {name!r} the study exceeds the limit of {MAX_RUNS:,} runs. Split it.")
        slices[name] = [
            Run(world, simulator, seed, replicate, variant, part.protocol, sky, part.trained_on)
            for world, replicate, variant, sky in product(*axes)
        ]
    if not any(slices.values()):
        raise InputError("The study has no runs: oracles take part only in slices that fit in-sample.")
    return StudyPlan(slices, tuple(map(full_label, added)), tuple(sorted(absent)))


def _variants(label: str, method: Method, code: str, part: Slice) -> Iterator[Variant]:
    ladder = [replace(method, params={**method.params, **rung}) for rung in method.traits.ladder if part.rungs]
    settings: dict[int | None, Method] = dict(enumerate(ladder, 1))
    default = next((rung for rung, each in settings.items() if each.describe() == method.describe()), None)
    if isinstance(part.rungs, int) and ladder:
        settings = {
            rung: settings[rung] for rung in np.linspace(1, len(ladder), part.rungs).round().astype(int).tolist()
        }
    else:
        settings.setdefault(default, method)
    for (rung, setting), scheme in product(settings.items(), dict.fromkeys(part.schemes)):
        # An oracle fits nothing, so it has nothing to hold out, resample or deploy.
        if not method.traits.oracle or (scheme == "in-sample" and part.protocol == "fit"):
            wrapped = setting if scheme == "in-sample" else replace(setting, crossfit=scheme)
            yield Variant(label, wrapped, code, scheme, rung, rung == default)
