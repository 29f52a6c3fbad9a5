"""A user's maps as they were read, stored so that their mocks can be drawn again without the files."""

from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.results import plain
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere


def save_inputs(path: Path, inputs: Inputs) -> dict[str, Any]:
    """Writes the arrays to `path`, and returns the rest in JSON's types."""
    footprint, survey, geometry = inputs.footprint, inputs.survey, inputs.footprint.geometry
    arrays: dict[str, Any] = {
        "pixels": geometry.pixels,
        "templates": footprint.templates,
        "weights": footprint.coverage,
    }
    arrays |= {"noise_scale": footprint.noise_scale, "values": survey.values if survey else None}
    arrays["fitted_response"] = inputs.fitted_response
    np.savez(path, **{name: values for name, values in arrays.items() if values is not None})
    keys = ("nside", "frame") if isinstance(geometry, Sphere) else ("shape", "periodic")
    return plain(
        {
            "geometry": {key: getattr(geometry, key) for key in keys},
            "template_names": footprint.template_names,
            "survey": {"multiplicative": survey.multiplicative, "density": survey.density} if survey else None,
            "noise": inputs.noise,
            "notes": inputs.notes,
            "files": inputs.files,
            "read_options": inputs.read_options,
        }
    )


def restore_inputs(path: Path, record: dict[str, Any]) -> Inputs:
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    grid, pixels = record["geometry"], arrays["pixels"]
    geometry = (
        Sphere(pixels=pixels, **grid) if "nside" in grid else Flat(tuple(grid["shape"]), pixels, grid["periodic"])
    )
    names = tuple(record["template_names"])
    footprint = Footprint(geometry, arrays["templates"], names, arrays["weights"], arrays.get("noise_scale"))
    return Inputs(
        footprint,
        Survey(footprint, arrays["values"], **record["survey"]) if record["survey"] else None,
        noise=record["noise"],
        fitted_response=arrays.get("fitted_response"),
        read_options=record["read_options"],
        notes=tuple(record["notes"]),
        files=tuple(InputFile(each["role"], Path(each["path"]), each["sha256"]) for each in record["files"]),
    )
