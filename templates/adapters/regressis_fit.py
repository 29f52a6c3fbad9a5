"""Runs your own installation of regressis on one of DarkSignal's task folders. It does not import DarkSignal.

Give it the settings of your analysis, since the verdict is on what runs here. DarkSignal's --regions fits each
photometric region apart, so this treats all the pixels as one.
"""

import argparse
import json
import sys
from pathlib import Path

import fitsio
import healpy as hp
import numpy as np
import pandas as pd
from regressis import PhotometricDataFrame, Regression
from regressis.footprint import Footprint

REGION = "Footprint"
# regressis normalises the counts, so a map that has only a contrast can be given any density.
NOMINAL_DENSITY = 1000.0
# Below this many objects in a pixel, regressis trains on a coarser map, and takes Nside to be 256.
SPARSE = 5


class TaskFootprint(Footprint):
    def __init__(self, nside, pixels):
        self.nside, self.verbose, self.default_regions = nside, False, [REGION]
        self.inside = np.isin(np.arange(hp.nside2npix(nside)), pixels)

    def __call__(self, region):
        return self.inside


def fit(folder, options):
    task = json.loads((folder / "task.json").read_text())
    if (
        task["format"] != "fits"
        or not task["multiplicative"]
        or "NSIDE" not in fitsio.read_header(folder / "data.fits", 1)
    ):
        sys.exit("regressis needs counts on the sphere, in FITS: give DarkSignal your maps.")
    data, header = fitsio.read(folder / "data.fits", header=True)
    templates, target = (fitsio.read(folder / name) for name in ("templates.fits", "target.fits"))
    nside, names = header["NSIDE"], task["templates"]
    # regressis works on whole-sky NESTED maps.
    fitted, wanted = (hp.ring2nest(nside, table["PIXEL"]) for table in (data, target))

    def sky(values, wanted_values=0):
        whole = np.zeros(hp.nside2npix(nside))
        whole[wanted] = wanted_values
        whole[fitted] = values
        return whole

    relative = (1 + data["CONTRAST"]) * data["FRACAREA"]
    counts = data["COUNTS"] if "COUNTS" in data.dtype.names else NOMINAL_DENSITY * relative
    if counts[counts > 0].mean() < SPARSE and nside != 256:
        sys.exit(f"regressis takes maps with under {SPARSE} objects in a pixel only at Nside 256.")

    frame = PhotometricDataFrame("darksignal", "MOCK", TaskFootprint(nside, np.union1d(fitted, wanted)))
    frame.set_features(
        pixmap=pd.DataFrame({name: sky(templates[name], target[name]) for name in names}),
        sel_columns=names,
        pixmap_external=pd.DataFrame(),
        use_sgr_stream=False,
    )
    # A pixel that is only to be predicted has no area, so regressis does not train on it.
    frame.set_targets(targets=sky(counts), fracarea=sky(data["FRACAREA"]))
    frame.build(cut_fracarea=options.cut_fracarea)
    regression = Regression(
        frame,
        regressor=options.regressor,
        feature_names=names,
        use_kfold=options.folds > 1,
        nfold_params={REGION: options.folds},
        regressor_params={REGION: options.regressor_params},
        compute_permutation_importance=False,
        n_jobs=1,
        seed=task["seed"] % 2**32,
    )
    expected = regression.Y_pred[wanted] * frame.mean_density_region[REGION]
    prediction = expected * relative.sum() / counts.sum() - 1
    fitsio.write(folder / "result.fits", {"PIXEL": target["PIXEL"], "PREDICTION": prediction}, clobber=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regressor", choices=["RF", "NN", "LINEAR"], default="RF")
    parser.add_argument("--folds", type=int, default=6, help="1 fits all the pixels at once.")
    parser.add_argument("--regressor-params", type=json.loads, default={}, help="A JSON object.")
    parser.add_argument("--cut-fracarea", action="store_true", help="Train only on pixels that are nearly whole.")
    parser.add_argument("task", type=Path)
    arguments = parser.parse_args()
    fit(arguments.task, arguments)
