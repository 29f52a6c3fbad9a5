"""The options that shape simulated worlds and mocks."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

Rho = Annotated[
    float | None,
    Option(help="ρ² of the signal's variance lies in the templates' span. Flat default: 0.3.", rich_help_panel="Mocks"),
]


@dataclass(frozen=True)
class SkyOptions:
    """The signal and noise of mocks."""

    HEADING: ClassVar[str] = "Mocks"

    cl: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the signal from this spectrum, a text file of ℓ and C_ℓ.")
    ] = None
    signal_sd: Annotated[float | None, Option(help="Give the signal this s.d. in a pixel.")] = None
    density: Annotated[float | None, Option(help="Draw this many galaxies, on average, in a fully covered pixel.")] = (
        None
    )
    noise_sd: Annotated[float | None, Option(help="Give the contrast this noise in a fully covered pixel.")] = None


@dataclass(frozen=True)
class FlatOptions:
    """What only a simulated flat world has, whatever its contamination."""

    HEADING: ClassVar[str] = "The flat world, used when you give no maps"

    size: Annotated[int | None, Option(help="Use this many pixels along a side. Default: 64.")] = None
    signal: Annotated[
        str | None,
        Option(metavar="FAMILY", help="Draw a power-law (the default), lognormal, feature or events signal."),
    ] = None
    masked: Annotated[float | None, Option(help="Mask this share of the pixels.")] = None
    depth_noise: Annotated[float | None, Option(metavar="A", help="The noise s.d. follows exp(−A × depth).")] = None
    template_noise: Annotated[
        float | None, Option(help="Add white noise to the corrector's templates, in units of their s.d.")
    ] = None
    drop: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this flat template from the corrector. Repeatable.")
    ] = None
    spurious: Annotated[int | None, Option(metavar="N", help="Add smooth templates with no causal role.")] = None
    covariates: Annotated[
        str | None, Option(metavar="KIND", help="Replace the templates: white, coordinates or smooth.")
    ] = None
    covariate_count: Annotated[
        int | None, Option(metavar="N", help="Use this many white or smooth covariates. Default: 6.")
    ] = None
    covariate_slope: Annotated[float | None, Option(help="Give smooth covariates this spectral slope. Default: 3.")] = (
        None
    )


@dataclass(frozen=True)
class ContaminationOptions:
    HEADING: ClassVar[str] = "Mocks"

    contamination: Annotated[
        str | None,
        Option(
            metavar="FAMILY",
            help="Contaminate with none, linear, nonlinear, artefacts or half-unmodelled. A flat world adds "
            "stripes and depth-multiplicative. Counts add additive, whose --amplitude is its mean share. "
            "DATA adds fitted, the default there.",
        ),
    ] = None
    amplitude: Annotated[float | None, Option(help="Give the contamination this s.d. Flat default: 1.5.")] = None


def choose_source(
    inputs: "ds.Inputs | None", *groups: Any, **more: Any
) -> "tuple[ds.Inputs | ds.FlatWorld, ds.Assumptions | None]":
    """The user's maps with their assumptions, or else a flat world. An option that would do nothing is refused."""
    settings = {name: value for group in groups for name, value in given(group).items()}
    settings |= {name: value for name, value in more.items() if value is not None}
    accepted = {each.name for each in fields(ds.Assumptions if inputs else ds.FlatWorld)} | (
        {"cl"} if inputs else set()
    )
    for name in settings.keys() - accepted:
        applies = "a simulated flat world, not to your maps" if inputs else "your maps: give DATA or --templates"
        raise InputError(f"{flag(name)} applies to {applies}.")
    if settings.get("contamination") == "none" and "amplitude" in settings:
        raise InputError("--amplitude would change nothing with --contamination none.")
    if inputs is None:
        return ds.FlatWorld(**settings), None
    if "cl" in settings:
        settings["spectrum"] = ds.read_spectrum(settings.pop("cl"))
    return inputs, ds.Assumptions(**settings)


def refuse_beside_data(inputs: "ds.Inputs | None", *groups: Any, **more: Any) -> None:
    """For options that draw the map itself, which a command does not do when it is given one."""
    settings = [name for group in groups for name in given(group)] + [k for k, v in more.items() if v is not None]
    if settings and inputs is not None and inputs.survey is not None:
        raise InputError(f"{flag(settings[0])} shapes a simulated map, and would change nothing with DATA.")
