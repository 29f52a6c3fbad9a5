"""A model as the plain values of its file, and back."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.model import Model, Smoothing
from darksignal_cli.methods.whitened.network import Network
from darksignal_cli.methods.whitened.placing import Grid
from darksignal_cli.methods.whitened.polynomial import Polynomial
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.terms import Axis, Kind, Term

ARRAYS = ("centre", "rotation", "index_direction", "covariance", "log_evidence", "degrees_of_freedom")


def stored_form(model: Model) -> dict[str, Any]:
    """`coefficients` holds the slopes, and then each term's coefficients."""
    own = {
        name: getattr(model, name)
        for name in ("template_names", *ARRAYS, "axes", "terms", "smoothing", "grid", "unit", "bounds")
    }
    coefficients = np.concatenate([model.slopes, *model.bends.terms.values()])
    return own | {"coefficients": coefficients, "network": model.bends.network, "polynomial": model.bends.polynomial}


def model_from(content: Mapping[str, Any]) -> Model:
    """Raises one of Python's own errors if the content is damaged."""
    terms = [Term(**term | {"cuts": tuple(term["cuts"])}) for term in content["terms"]]
    if any(term.kind not in get_args(Kind) for term in terms):
        raise ValueError("it has an unknown term")
    coefficients, stops = _floats(content["coefficients"]), np.cumsum([0, *(term.width for term in terms)])
    slopes, *pieces = np.split(coefficients, len(coefficients) - stops[-1] + stops[:-1])
    network, polynomial, grid = (content.get(key) for key in ("network", "polynomial", "grid"))
    if network:
        network = Network(tuple(network["inputs"]), _floats(network["parameters"]), _floats(network["precisions"]))
    if polynomial:
        own = (_floats(polynomial[key]) for key in ("bases", "parameters", "precisions"))
        polynomial = Polynomial(tuple(polynomial["inputs"]), np.array(polynomial["degrees"], dtype=int), *own)
    low, high = content.get("bounds", (None, None))
    arrays: dict[str, Any] = {name: _floats(content[name]) for name in ARRAYS}
    return Model(
        tuple(content["template_names"]),
        axes={int(n): Axis(_floats(a["edges"]), a["centre"], a["spread"]) for n, a in content["axes"].items()},
        slopes=slopes,
        bends=Bends(dict(zip(terms, pieces, strict=True)), network, polynomial),
        smoothing={
            int(number): Smoothing(_floats(own["blend"]), own["noise"], own["log_evidence"])
            for number, own in content.get("smoothing", {}).items()
        },
        grid=grid and Grid(tuple(map(int, grid["size"])), np.array(grid["runs"], dtype=int)),
        unit=float(content.get("unit", 1.0)),
        bounds=(-np.inf if low is None else float(low), np.inf if high is None else float(high)),
        **arrays,
    )


def _floats(values: Any) -> Array:
    return np.array(values, dtype=float)
