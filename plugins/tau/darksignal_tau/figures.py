"""The figures. Each function takes results and returns a Matplotlib figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from darksignal_cli.plugin import small_panels
from darksignal_tau.evaluation import Evaluation
from darksignal_tau.scores import CMB_LIMIT
from darksignal_tau.train import Trained

GUIDE = {"color": "0.3", "linewidth": 0.8, "linestyle": "--"}
TRUE, ERROR = "True τ", "Predicted − true τ"


def slices(cubes: Mapping[str, np.ndarray], redshifts: Sequence[float]) -> Any:
    shown = np.linspace(0.15, 0.85, 5) * len(redshifts)
    pictures = {f"{name}, z = {redshifts[int(at)]:.1f}": cube[int(at)] for name, cube in cubes.items() for at in shown}
    figure, panels = small_panels(list(pictures), "", across=len(shown), height=2.2)
    for row, cube in zip(np.reshape(panels, (len(cubes), -1)), cubes.values(), strict=True):
        reach = np.quantile(np.abs(cube), 0.999)
        images = [_picture(axes, cube[int(at)], reach) for axes, at in zip(row, shown, strict=True)]
        figure.colorbar(images[0], ax=list(row), label="mK")
    return figure


def recovery(tests: Sequence[Evaluation]) -> Any:
    kinds = ("each fold's predictions", "relative error", "slope", "intercept")
    figure, panels = small_panels([f"{_mode(test)}: {kind}" for test in tests for kind in kinds], "", height=2.8)
    for test, (line, relative, slopes, intercepts) in zip(tests, np.reshape(panels, (-1, 4)), strict=True):
        for number, (predicted, fold) in enumerate(zip(test.by_fold, test.folds, strict=True), 1):
            line.plot(test.true, predicted, ".", markersize=2)
            relative.plot(test.true, 100 * (predicted / test.true - 1), ".", markersize=2)
            slopes.plot(number, fold.slope, "o")
            intercepts.plot(number, fold.intercept, "o")
        line.plot(*[[test.true.min(), test.true.max()]] * 2, **GUIDE)
        line.set(xlabel=TRUE, ylabel="Predicted τ")
        relative.set(xlabel=TRUE, ylabel="%")
        for axes, ideal in ((relative, 0), (slopes, 1), (intercepts, 0)):
            axes.axhline(ideal, **GUIDE)
        for axes in (slopes, intercepts):
            axes.set(xlabel="Fold", xticks=range(1, len(test.folds) + 1))
    return figure


def bins(tests: Sequence[Evaluation]) -> Any:
    figure, panels = small_panels([test.name for test in tests], ERROR, across=2, height=3.2)
    for axes, test in zip(panels, tests, strict=True):
        axes.axhspan(-CMB_LIMIT, CMB_LIMIT, color="0.92", label="CMB limit")
        axes.axhline(0, **GUIDE)
        for place, label, scores in (
            (0.3, "Estimator", test),
            (0.5, "Extra trees", test.baseline),
            (0.7, "CNN alone", test.cnn),
        ):
            if scores:
                points = [(each.low + place * (each.high - each.low), each.bias, each.scatter) for each in scores.bins]
                axes.errorbar(*np.transpose(points), fmt="o", markersize=4, capsize=2, label=label)
        axes.set_xlabel(TRUE)
    return _with_legend(figure, panels[0])


def search(studies: Sequence[Trained]) -> Any:
    titles = [f"{_mode(study)}: {kind} of the loss over folds" for study in studies for kind in ("mean", "variance")]
    figure, panels = small_panels(titles, "", across=2)
    for study, pair in zip(studies, np.reshape(panels, (-1, 2)), strict=True):
        for axes, quantity in zip(pair, ("loss_mean", "loss_variance"), strict=True):
            for loss in dict.fromkeys(trial.design.loss for trial in study.trials):
                own = [(each.parameters, getattr(each, quantity)) for each in study.trials if each.design.loss is loss]
                axes.plot(*np.transpose(own), "o", label=loss.upper())
            chosen = study.chosen.parameters, getattr(study.chosen, quantity)
            axes.plot(*chosen, "ko", markersize=13, fillstyle="none", label="Chosen")
            axes.set(xscale="log", yscale="log", xlabel="Trainable parameters")
            axes.margins(0.12)
            axes.tick_params(which="minor", labelsize=7)
    return _with_legend(figure, panels[0])


def errors(conditions: Sequence[Evaluation], across: int) -> Any:
    titles = [f"{each.name}: {each.verdict}" for each in conditions]
    figure, panels = small_panels(titles, ERROR, across=across)
    for axes, each in zip(panels, conditions, strict=True):
        error, (low, high) = each.by_fold.mean(axis=0) - each.true, each.bounds_90
        missed = (each.true < low) | (each.true > high)
        for chosen, label in ((~missed, "Inside its 90% interval"), (missed, "Outside")):
            axes.plot(each.true[chosen], error[chosen], ".", markersize=2.5, label=label)
        axes.axhline(0, **GUIDE)
        axes.set_xlabel(TRUE)
        axes.title.set_fontsize(9)
    return _with_legend(figure, panels[0])


def activations(study: Trained) -> Any:
    redshifts = study.model.card.layout.redshifts
    shown = [int(share * len(redshifts)) for share in (0.15, 0.35, 0.6)]
    cells = [(at, each) for at in shown for each in study.activations]
    titles = [f"Weight {each.weight:+.2f}, z = {redshifts[at]:.1f}" for at, each in cells]
    figure, panels = small_panels(titles, "", across=len(study.activations), height=2.2)
    for axes, (at, each) in zip(panels, cells, strict=True):
        _picture(axes, each.cube[at], np.abs(each.cube[at]).max())
    return figure


def _picture(axes: Any, image: np.ndarray, reach: float) -> Any:
    axes.set_axis_off()
    return axes.imshow(image, "RdBu_r", vmin=-reach, vmax=reach, origin="lower", interpolation="nearest")


def _with_legend(figure: Any, axes: Any) -> Any:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def _mode(test: Evaluation) -> str:
    return test.name.partition(",")[0]
