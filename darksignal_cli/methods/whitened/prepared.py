"""What depends on the footprint alone, and so serves every mock and every bin on it."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakSet

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Flags, Geometry
from darksignal_cli.methods.whitened.smoothing import Neighbourhood
from darksignal_cli.methods.whitened.templates import Templates
from darksignal_cli.methods.whitened.terms import TAIL_STARTS, Axis

Kept = TypeVar("Kept")

_seen: WeakSet[Footprint] = WeakSet()


def kept_on(owner: object, name: str, make: Callable[[], Kept]) -> Kept:
    """Made once, and stored as a cached property is, so that it reaches the workers with its owner."""
    key = f"_whitened_{name}"
    if key not in vars(owner):
        vars(owner)[key] = make()
    return vars(owner)[key]


def neighbourhood_of(geometry: Geometry) -> Neighbourhood:
    return kept_on(geometry, "neighbourhood", lambda: Neighbourhood.of(geometry))


def details_on(geometry: Geometry, templates: Array, numbers: list[int]) -> Array:
    return neighbourhood_of(geometry).details(templates, numbers)


def templates_of(footprint: Footprint) -> Templates:
    return kept_on(footprint, "templates", lambda: _templates(footprint))


def extreme_pixels(footprint: Footprint) -> Flags:
    """Those where some template is far enough out for a tail term to act, or some combination of them is."""

    def find() -> Flags:
        centres, spreads = np.array([(axis.centre, axis.spread) for axis in templates_of(footprint).axes.values()]).T
        reach = TAIL_STARTS[0] * spreads
        basis, templates = footprint.span.basis, footprint.templates
        far = np.any((templates < centres - reach) | (templates > centres + reach), axis=1)
        return far | (np.einsum("ij,ij->i", basis, basis) > TAIL_STARTS[0] ** 2 * basis.shape[1])

    return kept_on(footprint, "extreme", find)


def _templates(footprint: Footprint) -> Templates:
    # Mocks with spurious templates have the pixels of an earlier footprint, and start with its templates.
    twin = next((templates_of(other) for other in list(_seen) if other.geometry is footprint.geometry), None)
    axes: dict[int, Axis] = {}
    templates = Templates(footprint.templates, axes, partial(details_on, footprint.geometry, footprint.templates))
    for number, column in enumerate(footprint.templates.T):
        if twin and number in twin.axes and np.array_equal(column, twin.values[:, number]):
            axes[number] = twin.axes[number]
            if number in twin.known_features:
                templates.known_features[number] = twin.known_features[number]
            if number in twin.known_details:
                templates.known_details[number] = twin.known_details[number]
        else:
            axes[number] = Axis.of(column)
    _seen.add(footprint)
    return templates
