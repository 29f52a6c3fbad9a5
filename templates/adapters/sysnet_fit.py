"""Runs your own installation of SYSNet on one of DarkSignal's task folders. It does not import DarkSignal.

Usage: sysnet_fit.py CONFIG.yaml [SYSNet's options] TASK

Give it the config file of your analysis, since the verdict is on what runs here. Its input, output and axes are
replaced by the task's, and it runs on five folds, which SYSNet needs to give every pixel a weight.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import fitsio
import numpy as np
import sysnet
import torch

FOLDS = 5
# SYSNet fits counts, so a map that has only a contrast is given a density.
NOMINAL_DENSITY = 10.0


def fit(folder, config, output):
    task = json.loads((folder / "task.json").read_text())
    if task["format"] != "fits" or not task["multiplicative"]:
        sys.exit("SYSNet needs counts, in FITS: give DarkSignal your maps.")
    data, templates, target = (fitsio.read(folder / f"{name}.fits") for name in ("data", "templates", "target"))
    features, wanted = (np.column_stack([table[name] for name in task["templates"]]) for table in (templates, target))
    relative = (1 + data["CONTRAST"]) * data["FRACAREA"]
    counts = data["COUNTS"] if "COUNTS" in data.dtype.names else NOMINAL_DENSITY * relative
    # An injected field can take a pixel below zero, which a Poisson loss cannot fit.
    table = {"hpix": data["PIXEL"], "label": counts.clip(0), "fracgood": data["FRACAREA"], "features": features}
    rows = np.zeros(
        len(data), [(name, values.dtype.newbyteorder("="), values.shape[1:]) for name, values in table.items()]
    )
    for name, values in table.items():
        rows[name] = values
    fitsio.write(output / "input.fits", rows)

    config.input_path, config.output_path, config.axes = str(output / "input.fits"), str(output), ["all"]
    config.do_kfold, config.no_eval, config.do_tar, config.restore_model = True, False, False, None
    sysnet.lab.__global_seed__ = task["seed"] % 2**31
    # SYSNet reads back the checkpoints that it has just written, which PyTorch 2.6 and later would refuse.
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    pipeline = sysnet.SYSNet(config)
    pipeline.run()

    # Its "weight" is the expected count in a whole pixel, from each chain of the fold that did not train on it.
    result = fitsio.read(output / "nn-weights.fits")
    by_pixel = dict(zip(result["hpix"], result["weight"].reshape(len(result), -1).mean(axis=1)))  # noqa: B905
    expected = np.array([by_pixel.get(pixel, np.nan) for pixel in target["PIXEL"]])
    unseen = ~np.isin(target["PIXEL"], data["PIXEL"])
    if unseen.any():
        expected[unseen] = mean_of_all_networks(pipeline, wanted[unseen])
    prediction = expected * relative.sum() / counts.sum() - 1
    fitsio.write(folder / "result.fits", {"PIXEL": target["PIXEL"], "PREDICTION": prediction}, clobber=True)


def mean_of_all_networks(pipeline, features):
    """For pixels outside the fit, which only DarkSignal's --crossfit asks for."""
    config, predictions = pipeline.config, []
    for fold in range(FOLDS):
        centre, scale = pipeline.ld.load_data(-1, fold, config.normalization)["stats"]["x"]
        for saved in Path(config.output_path).glob(f"model_{fold}_*/best.pth.tar"):
            network = pipeline.Model(*pipeline.get_structure(features.shape[1]))
            sysnet.sources.load_checkpoint(str(saved), network)
            with torch.no_grad():
                predictions.append(network.eval()(torch.tensor((features - centre) / scale).float()).numpy().ravel())
    return np.mean(predictions, axis=0)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    settings, task_folder = sys.argv.pop(1), Path(sys.argv.pop())
    with tempfile.TemporaryDirectory(dir=task_folder) as scratch:
        fit(task_folder, sysnet.parse_cmd_arguments(settings), Path(scratch))
