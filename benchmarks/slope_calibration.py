"""How often the slope test blocks a sound audit, and how often it finds a template that holds signal.

    python benchmarks/slope_calibration.py DATA_FOLDER [--mocks 20] [--seed 0]

The clean skies are every case of hard_selections.py. In the others, one of the first four CatWISE templates is given
γ times the signal, with the selection's slope β on it of the same or the opposite sign, so that |β·γ| = 0.1.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from hard_selections import Case, cases

from darksignal_cli.grading.slopes import examine_slopes
from darksignal_cli.mocks.responses import standardised_templates

SLOPE, SHARE = 0.05, 2.0


def finds_planted(sound: Case, sign: int, noise: float, seed: int, index: int) -> bool:
    column = index % 4
    standard = np.clip(standardised_templates(sound.sky.footprint), -5, 5)
    slope = SLOPE * (-1) ** (index // 4)
    response = slope * standard[:, column] + 0.04 * np.tanh(standard[:, 6])
    world = Case("planted", sound.sky, response, noise).world(seed, index)
    footprint = world.survey.footprint
    templates = standardised_templates(footprint)
    templates[:, column] += sign * np.sign(slope) * SHARE * world.signal
    survey = replace(world.survey, footprint=footprint.with_templates(templates, footprint.template_names))
    return footprint.template_names[column] in examine_slopes(survey).suspects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mocks", type=int, default=20, help="of each case")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    every, indices = cases(arguments.data), range(arguments.mocks)
    blocked = {
        name: sum(bool(examine_slopes(case.world(arguments.seed, i).survey).suspects) for i in indices)
        for name, case in every.items()
    }
    print(
        f"Blocked {sum(blocked.values())} of {len(every) * len(indices)} clean skies:",
        {k: v for k, v in blocked.items() if v},
    )
    for noise in (0, 0.3):
        for sign, effect in ((1, "strengthens"), (-1, "weakens")):
            found = sum(finds_planted(every["none"], sign, noise, arguments.seed, i) for i in indices)
            print(f"Signal that {effect} the slope, template noise {noise}σ: found in {found} of {len(indices)}")


if __name__ == "__main__":
    main()
