"""A study's figures. Each is drawn if the study has its slice, and bands are 95% bootstrap intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.paper.study.run import Study
from darksignal_cli.paper.study.scores import FLEXIBLE, SAFE_CLEAN, SAFE_REMOVAL
from darksignal_cli.paper.study.table import mean_of, select
from darksignal_cli.reports.figures import (
    KNOWN,
    Style,
    add_legend,
    draw_estimates,
    log_x,
    method_styles,
    panels,
    save_figure,
)

Styles = dict[str, Style]
FIGURES = ("frontier.png", "ladders.png", "transfer.png", "rho.png", "mechanisms.png")
FRONTIER_WORLDS = {"canonical": "Linear contamination", "contamination=nonlinear": "Nonlinear contamination"}
FAINT: Style = {"markersize": 2.5, "alpha": 0.6}
DASHED: Style = {"color": "black", "linestyle": "--", "linewidth": 1}


def write_figures(result: Study) -> list[str]:
    table = result.table[result.table["status"] == "ok"]
    styles = method_styles(table["method"].unique())
    drawn = [
        frontier(table, styles),
        ladders(table, styles),
        transfer(table, result.scales, styles),
        rho_sweep(table, styles),
        mechanisms(table, result.scales, styles),
    ]
    figures = dict(zip(FIGURES, drawn, strict=True))
    for name, figure in figures.items():
        if figure:
            save_figure(figure, result.folder / name)
        else:
            # One left by other settings would pass for this study's.
            (result.folder / name).unlink(missing_ok=True)
    return [name for name, figure in figures.items() if figure]


def frontier(table: pd.DataFrame, styles: Styles) -> Figure | None:
    fitted = table[(table["protocol"] == "fit") & (table["scheme"] == "in-sample")].dropna(subset=["clean", "removal"])
    on_ladders = select(fitted, "ladder", default=None)
    rows = on_ladders if len(on_ladders) else fitted.drop_duplicates(["run", "method"])
    worlds = [world for world in FRONTIER_WORLDS if world in set(rows["world"])] or list(rows["world"].unique()[:2])
    if not worlds:
        return None
    figure, axes = panels([FRONTIER_WORLDS.get(world, world) for world in worlds], 5.0)
    for panel, world in zip(axes, worlds, strict=True):
        for method, own in rows[rows["world"] == world].groupby("method", sort=False):
            style = styles[method]
            path = own.groupby("rung")[["removal", "clean"]].mean()
            panel.plot(path["removal"], path["clean"], **style | FAINT)
            x, y = (mean_of(own[own["default"]], metric) for metric in ("removal", "clean"))
            panel.plot(
                [x.low, x.high], [y.value] * 2, [x.value] * 2, [y.low, y.high], color=style["color"], linewidth=0.8
            )
            panel.plot(
                x.value, y.value, **style | {"markersize": 1.6 * style["markersize"], "zorder": style.get("zorder", 3)}
            )
        right, top = max(panel.get_xlim()[1], 1.08), max(panel.get_ylim()[1], 1.08)
        panel.set(xlim=(None, right), ylim=(None, top), xlabel="Contamination removed", ylabel="Clean signal kept")
        corner = Rectangle((SAFE_REMOVAL, SAFE_CLEAN), right - SAFE_REMOVAL, top - SAFE_CLEAN)
        panel.add_patch(corner).set(color="#009e3d", alpha=0.1, linewidth=0)
    figure.suptitle(
        "Large markers: default settings. Lines: capacity ladders. Shaded: the paper's safe region.", fontsize=10
    )
    oracles = set(rows.loc[rows["oracle"], "method"])
    shown = _shown(rows, styles)
    add_legend(figure, {f"{name} (sees truth)" if name in oracles else name: style for name, style in shown.items()})
    return figure


def ladders(table: pd.DataFrame, styles: Styles) -> Figure | None:
    rows = select(table, "ladder", default=None).dropna(subset="rung")
    if rows.empty:
        return None
    world = "canonical" if "canonical" in set(rows["world"]) else rows["world"].iloc[0]
    figure, axes = panels(["Clean signal kept", "Contamination removed", "Aggregate loss"], 3.8)
    for panel, metric in zip(axes, ("clean", "removal", "loss"), strict=True):
        _curves(panel, rows[rows["world"] == world], "rung", metric, styles)
        panel.set_xlabel("Rung, from rigid to flexible")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(f"World: {world}", fontsize=10)
    add_legend(figure, _shown(rows, styles))
    return figure


def transfer(table: pd.DataFrame, scales: pd.DataFrame, styles: Styles) -> Figure | None:
    parts = {"The canonical world": select(table, "canonical"), "Zero contamination": select(table, "zero")}
    parts = {title: _headline_methods(rows) for title, rows in parts.items() if len(_headline_methods(rows))}
    if not parts:
        return None
    figure, axes = panels(list(parts))
    for panel, rows in zip(axes, parts.values(), strict=True):
        _transfer_curves(panel, rows, scales, styles)
    add_legend(figure, _shown(pd.concat(parts.values()), styles))
    return figure


def rho_sweep(table: pd.DataFrame, styles: Styles) -> Figure | None:
    rows = _headline_methods(select(table, "rho"))
    if rows.empty:
        return None
    figure, axes = panels(["Total transfer", "Clean transfer"])
    for panel, metric in zip(axes, ("transfer", "clean"), strict=True):
        _curves(panel, rows, "rho", metric, styles)
        panel.set_xlabel("ρ")
    rho = np.linspace(0, rows["rho"].max())
    axes[0].plot(rho, 1 - rho**2, **DASHED, zorder=6)
    add_legend(figure, _shown(rows, styles) | {"1 − ρ²": DASHED})
    return figure


def mechanisms(table: pd.DataFrame, scales: pd.DataFrame, styles: Styles) -> Figure | None:
    rows = select(table, "mechanism")
    if rows.empty:
        return None
    titles = [
        "Memorisation: white covariates",
        "Smoothing: coordinates",
        "More smooth covariates",
        "Smoother covariates",
    ]
    figure, (white, coordinates, count, slope) = panels(titles, 3.1)
    for panel, kind in ((white, "white"), (coordinates, "coordinates")):
        handed = rows[rows["covariates"] == kind]
        _transfer_curves(panel, handed, scales, styles)
        for method, noise in handed.groupby("method")["noise_transfer"].mean().items():
            panel.axhline(noise, color=styles[method]["color"], linestyle=":", linewidth=1.2)
    smooth = rows[rows["covariates"] == "smooth"]
    _curves(
        count, smooth[smooth["covariate_slope"] == FlatWorld.covariate_slope], "covariate_count", "transfer", styles
    )
    _curves(
        slope, smooth[smooth["covariate_count"] == FlatWorld.covariate_count], "covariate_slope", "transfer", styles
    )
    log_x(count, "Number of covariates")
    slope.set_xlabel("Slope of their power spectrum")
    for panel in (white, coordinates, count, slope):
        panel.set(ylim=(min(panel.get_ylim()[0], -0.08), max(panel.get_ylim()[1], 1.15)), ylabel="Signal kept")
    add_legend(figure, _shown(rows, styles) | {"noise kept": {"color": "black", "linestyle": ":"}})
    return figure


def _curves(panel: Axes, rows: pd.DataFrame, x: str, metric: str, styles: Styles) -> None:
    for method, own in rows.groupby("method", sort=False):
        points = {position: mean_of(each, metric) for position, each in own.groupby(x)}
        draw_estimates(panel, list(points), list(points.values()), styles[method])


def _transfer_curves(panel: Axes, rows: pd.DataFrame, scales: pd.DataFrame, styles: Styles) -> None:
    bands = rows[["run", "method", "replicate"]].merge(scales)
    _curves(panel, bands.assign(k=np.sqrt(bands["k_low"] * bands["k_high"])), "k", "transfer", styles)
    log_x(panel, "k, cycles across the map")
    panel.set_ylabel("T(k)")


def _headline_methods(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the oracles and the relatives of linear regression, whose curves would hide the rest."""
    return rows[
        rows["method"].isin(["linear", "quadratic", *FLEXIBLE]) | ~(rows["method"].isin(KNOWN) | rows["oracle"])
    ]


def _shown(rows: pd.DataFrame, styles: Styles) -> Styles:
    return {name: style for name, style in styles.items() if name in set(rows["method"])}
