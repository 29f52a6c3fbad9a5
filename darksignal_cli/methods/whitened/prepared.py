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
    linear: Array
    """A constant, and the orthonormal basis of the templates."""
    axes: dict[int, Axis]
    features: dict[int, Feature]


_by_footprint: WeakKeyDictionary[Footprint, Prepared] = WeakKeyDictionary()


def prepare(footprint: Footprint) -> Prepared:
    if footprint in _by_footprint:
        return _by_footprint[footprint]
    axes, features = {}, {}
    for number, column in enumerate(map(np.ascontiguousarray, footprint.templates.T)):
        axes[number] = Axis.of(column)
        features[number] = axes[number].feature(column)
    linear = np.hstack([np.ones((len(footprint), 1)), footprint.span.basis])
    for other, prepared in list(_by_footprint.items()):
        if other.geometry is footprint.geometry and np.array_equal(other.precision, footprint.precision):
            return _by_footprint.setdefault(footprint, replace(prepared, linear=linear, axes=axes, features=features))
    pyramid = Pyramid.of(footprint.geometry, footprint.precision)
    rows = sum(len(level.weights) for level in pyramid.levels)
    probes = np.random.default_rng(0).standard_normal((rows, PROBES + 1))
    return _by_footprint.setdefault(footprint, Prepared(pyramid, probes, linear, axes, features))
