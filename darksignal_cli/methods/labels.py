"""Several methods side by side, each under a label that tells it from the others."""

from collections.abc import Sequence

from darksignal_cli.errors import InputError
from darksignal_cli.methods.method import Method, MethodLike, as_method


def full_label(method: Method) -> str:
    """Such as gbm, gbm(trees=50) or gbm+blocks."""
    settings = ", ".join(f"{key}={value}" for key, value in method.params.items())
    return method.name + (f"({settings})" if settings else "") + (f"+{method.crossfit}" if method.crossfit else "")


def by_label(methods: Sequence[MethodLike] | MethodLike) -> dict[str, Method]:
    """The methods by label. One that is named twice is kept once."""
    listed = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    named: dict[str, Method] = {}
    for method in map(as_method, listed):
        if named.setdefault(full_label(method), method) != method:
            raise InputError(f"Two different methods are both called {full_label(method)!r}. Rename one.")
    if not named:
        raise InputError("No method was given.")
    return named
