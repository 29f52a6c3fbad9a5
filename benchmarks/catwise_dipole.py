"""How the CatWISE dipole and its error depend on the correction, and what `impact` costs beside `controls`.

python benchmarks/catwise_dipole.py DATA_FOLDER
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np

import darksignal_cli as ds
from darksignal_cli.statistics.dipole import DipoleVector

ROWS = {
    "`linear`, ecliptic latitude only": (ds.Method("linear"), {"use_templates": "ABS_ECL_LAT"}),
    "`linear`, eight templates": (ds.Method("linear"), {}),
    "The same, with `--keep-modes dipole`": (ds.Method("linear", keep_modes="dipole"), {}),
    "`linear`, without `UNWISE_SOURCES`": (ds.Method("linear"), {"exclude_templates": "UNWISE_SOURCES"}),
    "`whitened`, eight templates": (ds.Method("whitened"), {}),
}


def main(folder: Path) -> None:
    print("| Correction | Measured | Kept along x, y, z | Debiased | Statistical error | Systematic error |")
    for label, (method, options) in ROWS.items():
        inputs, start = ds.load(folder / "counts.fits", folder / "templates.fits", **options), process_time()
        result = ds.impact(inputs, method, parameters="dipole")
        seconds, dipole, amplitude = process_time() - start, result.dipole, result.parameters["dipole"]
        kept = ", ".join(f"{each:.2f}" for each in np.diag(dipole.response))
        statistical = np.sqrt(amplitude.error**2 - amplitude.systematic_error**2)
        cells = (DipoleVector.of(dipole.measured), kept, DipoleVector.of(dipole.debiased))
        print(label, *cells, f"{statistical:.4f}", f"{amplitude.systematic_error:.4f}", sep=" | ", flush=True)
    print(f"Uncorrected: {DipoleVector.of(dipole.before)}\nimpact on the dipole: {seconds:.1f} CPU s")
    for name, run in (("impact on the amplitude", ds.impact), ("controls", ds.controls)):
        start = process_time()
        print(f"{name}: {run(inputs).verdict}, {process_time() - start:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "catwise")
