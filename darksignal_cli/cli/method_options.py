"""The options that choose methods and their gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

Mocks = Annotated[int, Option(metavar="N", help="Draw this many mocks.", rich_help_panel="Mocks")]
Lmin = Annotated[int | None, Option(metavar="L", help="Gate no scale below this. 1 gates the dipole too.")]
Lmax = Annotated[int | None, Option(metavar="L", help="Gate no scale above this.")]
Debiased = Annotated[bool, Option("--debiased", help="Declare that your analysis corrects for the forced loss.")]


@dataclass(frozen=True)
class MethodOptions:
    HEADING: ClassVar[str] = "The method"

    method: Annotated[
        str | None,
        Option(metavar="NAME", help="Use this method: a name from `darksignal methods`, or module:function."),
    ] = None
    param: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a parameter of the method. Repeatable.")
    ] = None
    crossfit: Annotated[
        Literal["blocks", "pixels"] | None, Option(help="Predict each fold with a fit to the others.")
    ] = None
    folds: Annotated[int | None, Option(metavar="N", help="Cross-fit over this many folds. Default: 4.")] = None
    clip: Annotated[str | None, Option(metavar="LOW,HIGH", help="Limit the weights, in the mocks too.")] = None
    keep_modes: Annotated[
        str | None,
        Option(metavar="dipole|L,…", help="Fit these multipoles alongside the templates, and leave them in the map."),
    ] = None

    def build(self, default: str, *, will_crossfit: bool = False) -> "ds.Method":
        """A command that `will_crossfit` of its own accord has a use for --folds alone."""
        if self.folds is not None and not (self.crossfit or will_crossfit):
            raise InputError("--folds would change nothing without --crossfit.")
        params = {}
        for setting in self.param or []:
            key, equals, value = setting.partition("=")
            if not equals:
                raise InputError(f"--param takes KEY=VALUE, not {setting!r}.")
            if key.strip() in params:
                raise InputError(f"--param sets {key.strip()} twice.")
            params[key.strip()] = value.strip()
        folds = 4 if self.folds is None else self.folds
        return ds.Method(
            default if self.method is None else self.method,
            params,
            self.crossfit,
            folds,
            parse_clip(self.clip),
            keep_modes=self.keep_modes or (),
        )

    def build_if_named(self) -> "ds.Method | None":
        if self.method is None and (settings := given(self)):
            raise InputError(f"{flag(next(iter(settings)))} needs --method.")
        return None if self.method is None else self.build(self.method)


@dataclass(frozen=True)
class SeveralMethodOptions:
    """For the commands that compare methods."""

    HEADING: ClassVar[str] = "The methods"

    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Add a method: a name from `darksignal methods`, or module:function. Repeatable."),
    ] = None
    param: Annotated[
        list[str] | None,
        Option(metavar="[NAME.]KEY=VALUE", help="Set a parameter of every --method, or of the one named. Repeatable."),
    ] = None
    crossfit: Annotated[Literal["blocks", "pixels"] | None, Option(help="Cross-fit every --method.")] = None

    def build(self, default: Sequence[str] = (), folds: int | None = None) -> "list[ds.Method]":
        if not self.method and (self.param or self.crossfit):
            raise InputError(f"{'--param' if self.param else '--crossfit'} needs --method.")
        params: dict[str, list[str]] = {name: [] for name in self.method or default}
        for setting in self.param or []:
            owner = setting.partition("=")[0].rpartition(".")[0]
            if owner and owner not in params:
                raise InputError(f"--param {setting} is for {owner!r}, which is not a --method.")
            for name in [owner] if owner else params:
                params[name].append(setting.removeprefix(f"{owner}."))
        return [
            MethodOptions(name, own, self.crossfit, folds).build(name, will_crossfit=True)
            for name, own in params.items()
        ]


@dataclass(frozen=True)
class GateOptions:
    HEADING: ClassVar[str] = "Gates"

    gates: Annotated[str, Option(metavar="NAME|FILE", help="Use these thresholds: default, paper, or a TOML file.")] = (
        "default"
    )
    mocks: Annotated[int, Option(metavar="N", help="Draw at most this many mocks for each control.")] = 400
    lmin: Lmin = None
    lmax: Lmax = None
    debiased: Debiased = False

    def settings(self) -> dict[str, Any]:
        return vars(self) | {"gates": ds.Gates.named(self.gates)}


def parse_clip(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--clip takes two numbers, LOW,HIGH, not {text!r}.") from None
    return low, high
