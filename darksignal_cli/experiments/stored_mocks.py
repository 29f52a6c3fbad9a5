"""What an export keeps of its mocks' recipe, so that a later release draws the same mocks."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.matched_recipe import matched_recipe
from darksignal_cli.mocks.recipe import MockRecipe

# In the order that `MockRecipe.of` takes them.
RECIPE_FIELDS = ("noise", "noise_origin", "multiplicative", "poisson", "signal_is_upper_limit")


def save_recipe(path: Path, setup: SurveySetup, selections: Iterable[Array]) -> dict[str, Any]:
    """Writes the arrays, with each batch of `selections`, to `path`, and returns the rest."""
    recipe = setup.recipe
    arrays: dict[str, Any] = {"scales": recipe.spectrum.scales, "power": recipe.spectrum.power}
    np.savez(path, **arrays, selections=list(selections))
    return {"spectrum": recipe.spectrum.origin} | {name: getattr(recipe, name) for name in RECIPE_FIELDS}


def restore_setup(setup: SurveySetup, path: Path, record: dict[str, Any] | None) -> SurveySetup:
    """`record` is None for an export of format 2."""
    assert setup.inputs is not None
    fitted = setup.inputs.fitted_response
    if record is None:
        recipe, selections = _format_2_recipe(setup), np.array([[fitted]])
    else:
        with np.load(path, allow_pickle=False) as arrays:
            spectrum = Spectrum(arrays["scales"], arrays["power"], record["spectrum"], pixelised=True)
            selections = arrays["selections"]
        recipe = MockRecipe.of(setup.footprint, spectrum, *(record[name] for name in RECIPE_FIELDS))
    return replace(setup, stored_recipe=recipe, stored_selections=None if fitted is None else selections)


def _format_2_recipe(setup: SurveySetup) -> MockRecipe:
    """Format 2 holds no spectrum. Its mocks have a plain power law, fitted with any outliers left in."""
    inputs = setup.inputs
    assert inputs is not None
    if inputs.survey is not None and inputs.fitted_response is not None:
        inputs = replace(inputs, survey=replace(inputs.survey, values=inputs.survey.values - inputs.fitted_response))
    with one_thread():
        return matched_recipe(inputs, setup.assumed, turnovers=(1,))
