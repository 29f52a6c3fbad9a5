"""A fitted model as plain JSON, and its weights on other pixels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.results import NOT_IN_JSON, Result, plain
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.io.sources import record_file
from darksignal_cli.io.write.atomic import check_outputs, write_text
from darksignal_cli.io.write.fits import write_fits
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.methods.whitened.model import Model
from darksignal_cli.methods.whitened.stored import model_from, stored_form
from darksignal_cli.methods.whitened.templates import Smoothed

FORMAT = "darksignal-model"
# Version 2 is version 3 without smoothing, general terms, triple products, bounds or a unit.
FORMAT_VERSION, OLDEST_VERSION = 3, 2
MAX_BYTES = 200_000_000


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model with the normalisation of the map that it was fitted to, so that it serves any pixels."""

    model: Model
    multiplicative: bool
    mean_selection: float
    mean_row: Array
    clip: tuple[float, float] | None
    template_ranges: Array
    """The lowest (row 0) and highest (row 1) value of each template in the fit."""
    files: tuple[InputFile, ...] = ()

    @classmethod
    def of(cls, model: Model, survey: Survey, clip: tuple[float, float] | None, files: tuple[InputFile, ...]) -> Self:
        smoothed = model.smoothed_on(survey.footprint)
        selection = np.maximum(1 + model.prediction(smoothed), SELECTION_FLOOR)
        mean = float(np.average(selection, weights=survey.coverage))
        ranges = np.array([survey.templates.min(axis=0), survey.templates.max(axis=0)])
        return cls(model, survey.multiplicative, mean, model.mean_row(smoothed, survey.coverage), clip, ranges, files)

    def maps(self, templates: Mapping[str, ArrayLike], geometry: Geometry | None = None) -> dict[str, Array]:
        """WEIGHT and WEIGHT_ERR (or for an additive map PREDICTION and its error), from templates by name.

        A model that smooths a template also needs the `geometry` of the pixels.
        """
        return self._maps(self.model.smoothed(self.matrix(templates), geometry))

    def maps_on(self, footprint: Footprint) -> dict[str, Array]:
        if footprint.template_names == self.model.template_names:
            return self._maps(self.model.smoothed_on(footprint))
        return self.maps(_by_name(footprint), footprint.geometry)

    def _maps(self, smoothed: Smoothed) -> dict[str, Array]:
        prediction, error = self.model.prediction(smoothed), self.model.uncertainty(smoothed, self.mean_row)
        if not self.multiplicative:
            return {"PREDICTION": prediction, "PREDICTION_ERR": error}
        selection = np.maximum(1 + prediction, SELECTION_FLOOR)
        weights = self.mean_selection / selection
        return {"WEIGHT": np.clip(weights, *(self.clip or (0, np.inf))), "WEIGHT_ERR": weights * error / selection}

    def matrix(self, templates: Mapping[str, ArrayLike]) -> Array:
        named = {name.upper(): values for name, values in templates.items()}
        if missing := [name for name in self.model.template_names if name.upper() not in named]:
            raise InputError(f"The model needs the templates {', '.join(missing)}. Given: {', '.join(named)}.")
        matrix = np.column_stack([np.asarray(named[name.upper()], dtype=float) for name in self.model.template_names])
        if not np.all(np.abs(matrix) < 1e30):
            raise InputError("The templates hold missing values. Evaluate the model on observed pixels only.")
        return matrix

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.files])
        content = plain(vars(self) | {"model": stored_form(self.model)})
        write_text(Path(path), json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **content}))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        record = record_file(Path(path), "model")
        try:
            if record.path.stat().st_size > MAX_BYTES:
                raise ValueError("it is too large")
            content = json.loads(record.path.read_bytes())
            if content["format"] != FORMAT or not OLDEST_VERSION <= content["version"] <= FORMAT_VERSION:
                advice = "fit it again" if content["version"] < OLDEST_VERSION else "upgrade DarkSignal"
                raise ValueError(f"it is {content['format']} version {content['version']}; {advice}")
            mean_row, ranges = (np.array(content[key], dtype=float) for key in ("mean_row", "template_ranges"))
            clip = content["clip"] and tuple(content["clip"])
            saved = cls(
                model_from(content["model"]),
                content["multiplicative"],
                content["mean_selection"],
                mean_row,
                clip,
                ranges,
                (record,),
            )
            trial = saved._maps(saved.model.already_smooth(ranges))
            if not np.all(np.isfinite(list(trial.values()))):
                raise ValueError("it predicts NaN")
        except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"{path} is not a model that correct wrote with `save_model` ({error}).") from error
        return saved


@dataclass(frozen=True)
class Evaluated(Result):
    extrapolated_pixels: int
    """Where a template lies outside its range in the fit."""
    smoothed_templates: tuple[str, ...]
    """Those that were smoothed, on the grid of the fit."""
    footprint: Footprint = field(metadata=NOT_IN_JSON, repr=False)
    maps: dict[str, Array] = field(metadata=NOT_IN_JSON, repr=False)

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        columns = self.maps | {"FRACAREA": self.footprint.coverage}
        write_fits(Path(path), self.footprint.geometry, columns, provenance_cards(self.provenance))


def evaluate(saved: SavedModel, inputs: Inputs) -> Evaluated:
    """A saved model's weights on any pixels that have its templates, at any resolution that its smoothing allows."""
    footprint = inputs.footprint
    templates = _by_name(footprint)
    matrix, (lowest, highest) = saved.matrix(templates), saved.template_ranges
    outside = (matrix < lowest) | (matrix > highest)
    for name, share in zip(saved.model.template_names, outside.mean(axis=0), strict=True):
        if share > 0.5:
            raise InputError(f"{share:.0%} of the template {name} lies outside its range in the fit. Check its units.")
    provenance, summary = SurveySetup.of(inputs, None, 0).record()
    provenance = replace(provenance, files=(*saved.files, *provenance.files))
    smoothed = tuple(saved.model.template_names[number] for number in saved.model.smoothing)
    return Evaluated(provenance, summary, int(outside.any(axis=1).sum()), smoothed, footprint, saved.maps_on(footprint))


def _by_name(footprint: Footprint) -> dict[str, Array]:
    return dict(zip(footprint.template_names, footprint.templates.T, strict=True))
