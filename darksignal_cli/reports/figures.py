"""What the figures of the study and the case study share."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from darksignal_cli.core.results import Estimate
from darksignal_cli.errors import InputError
from darksignal_cli.io.write.atomic import atomic_path

Style = dict[str, Any]
FORMATS = (".png", ".pdf", ".svg")
# Cool colours for the rigid methods, and warm ones for the flexible.
KNOWN = {
    "none": ("#999999", "x"),
    "linear": ("#0050a0", "o"),
    "quadratic": ("#17becf", "s"),
    "ridge": ("#5b9bd5", "v"),
    "lasso": ("#7f7fd5", "^"),
    "pca": ("#607d8b", "<"),
    "ica": ("#b0bec5", ">"),
    "projection": ("#003050", "1"),
    "kernel-ridge": ("#c9a400", "D"),
    "forest": ("#8c564b", "^"),
    "gbm": ("#d62728", "s"),
    "mlp": ("#ff7f0e", "o"),
    "cnn": ("#9c27b0", "v"),
    "autoencoder": ("#e377c2", "p"),
    "oracle": ("black", "s"),
    "oracle-linear": ("black", "D"),
}
# A good method lands on these, which must still show around it.
REFERENCES: dict[str, Style] = {
    "linear": {"markersize": 12, "markerfacecolor": "none"},
    "oracle": {"markersize": 12, "markerfacecolor": "none"},
    "oracle-linear": {"markersize": 12, "markerfacecolor": "none"},
}
NEW_COLOURS = ("#009e3d", "#444444", *(colormaps["Dark2"](index) for index in range(2, 8)))


def method_styles(methods: Sequence[str]) -> dict[str, Style]:
    """Methods from outside the paper are stars, drawn on top."""
    spare = cycle(NEW_COLOURS)
    return {
        name: {"color": KNOWN[name][0], "marker": KNOWN[name][1], "markersize": 5, "linewidth": 1.2}
        | REFERENCES.get(name, {})
        if name in KNOWN
        else {"color": next(spare), "marker": "*", "markersize": 10, "linewidth": 1.6, "zorder": 5}
        for name in methods
    }


def panels(titles: Sequence[str], width: float = 4.6) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * len(titles) + 1.8, 4.6), layout="constrained")
    axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for each, title in zip(axes, titles, strict=True):
        each.set_title(as_text(title), fontsize=11)
        each.grid(alpha=0.2)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(figure: Figure, styles: dict[str, Style]) -> None:
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(
        handles,
        [as_text(name) for name in styles],
        loc="outside right center",
        frameon=False,
        fontsize=9,
        labelspacing=0.7,
    )


def draw_estimates(axes: Axes, x: Sequence[float], estimates: Sequence[Estimate], style: Style) -> None:
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in estimates]).reshape(-1, 3).T
    axes.plot(x, values, **style)
    axes.fill_between(x, lows, highs, color=style["color"], alpha=0.12, linewidth=0)


def log_x(axes: Axes, label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xlabel(label)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def as_text(label: str) -> str:
    """A user's label, kept from being read as mathematics and from crowding out the plot."""
    return (label if len(label) <= 48 else f"{label[:47]}…").replace("$", r"\$")


def check_figure_name(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in {', '.join(FORMATS)}.")


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110)
