"""Writing the tutorial's survey as the files that a team would have."""

from pathlib import Path

from darksignal_cli.io.write.atomic import new_folder
from darksignal_cli.io.write.fits import create_fits, healpix_cards
from darksignal_cli.mocks.example_survey import example_survey


def write_example(folder: str | Path) -> list[Path]:
    """Write the tutorial's survey into a new folder, and return its files."""
    survey = example_survey()
    files = {
        "counts.fits": {"COUNTS": survey.counts},
        "templates.fits": survey.templates,
        "lensing.fits": {"KAPPA": survey.lensing},
    }
    with new_folder(Path(folder)) as root:
        for name, columns in files.items():
            # Without DarkSignal's own cards, which would mark them as results and not as inputs.
            with create_fits(root / name) as file:
                file.write({"PIXEL": survey.geometry.pixels, **columns}, header=healpix_cards(survey.geometry))
    return [Path(folder, name) for name in files]
