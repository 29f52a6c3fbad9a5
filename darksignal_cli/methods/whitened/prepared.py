"""What depends on the footprint alone, and so serves every mock."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.pyramid import Pyramid
from darksignal_cli.methods.whitened.terms import Axis, Feature

PROBES = 12


@dataclass(frozen=True, eq=False)
class Prepared:
    pyramid: Pyramid
    probes: Array
    """White noise, with a spare first column for the data."""
    axes: dict[int, Axis]
    features: dict[int, Feature]


_by_footprint: WeakKeyDictionary[Footprint, Prepared] = WeakKeyDictionary()


def forget_prepared() -> None:
    _by_footprint.clear()


def prepare(footprint: Footprint) -> Prepared:
    if footprint in _by_footprint:
        return _by_footprint[footprint]
    # Mocks with spurious templates have the pixels of an earlier footprint, and start with its templates.
    twin, known = next(
        (
            (other, prepared)
            for other, prepared in list(_by_footprint.items())
            if other.geometry is footprint.geometry and np.array_equal(other.precision, footprint.precision)
        ),
        (None, None),
    )
    axes, features = {}, {}
    for number, column in enumerate(map(np.ascontiguousarray, footprint.templates.T)):
        if twin and known and number in known.axes and np.array_equal(column, twin.templates[:, number]):
            axes[number], features[number] = known.axes[number], known.features[number]
        else:
            axes[number] = Axis.of(column)
            features[number] = axes[number].feature(column)
    if known:
        return _by_footprint.setdefault(footprint, replace(known, axes=axes, features=features))
    pyramid = Pyramid.of(footprint.geometry, footprint.precision)
    probes = np.random.default_rng(0).standard_normal((pyramid.starts[-1], PROBES + 1))
    return _by_footprint.setdefault(footprint, Prepared(pyramid, probes, axes, features))
