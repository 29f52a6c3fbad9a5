"""A report's content, apart from how it is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import isnan
from typing import Any

from darksignal_cli.core.results import Estimate, Verdict


@dataclass(frozen=True)
class _Section:
    title: str
    detail: bool = field(default=False, kw_only=True)
    """Left out of the terminal report, unless that is verbose. A page shows every section."""


@dataclass(frozen=True)
class Table(_Section):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True)
class Notes(_Section):
    lines: Sequence[str]


@dataclass(frozen=True)
class Figure(_Section):
    """Drawn only for a page. `draw` returns a Matplotlib figure."""

    draw: Callable[[], Any]
    caption: str = ""


Section = Table | Notes | Figure


@dataclass(frozen=True)
class Document:
    """One plain sentence, then the detail. All of it is text, never markup."""

    headline: str
    sections: Sequence[Section]
    verdict: Verdict | None = None
    scope: str = "the angular clustering of one sample. It says nothing of P(k) multipoles or cross-correlations"
    methods: str = field(default="", kw_only=True)
    """A paragraph for a paper: the figures, the version and what was not tested. Shown where detail is."""


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def number(value: float, digits: int = 3) -> str:
    if isnan(value):
        return "–"
    # Adding zero turns a rounded −0.000 into 0.000.
    return f"{round(value, digits) + 0.0:.{digits}f}"


def interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    margin = (estimate.high - estimate.low) / 2
    return number(estimate.value) + (f" ± {number(margin)}" if margin < float("inf") else "")
