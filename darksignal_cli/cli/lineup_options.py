"""The options that name several methods at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.errors import InputError


@dataclass(frozen=True)
class LineupOptions:
    HEADING: ClassVar[str] = "The methods"

    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name from `darksignal methods`, or module:function. Repeatable."),
    ] = None
    param: Annotated[
        list[str] | None,
        Option(metavar="[NAME.]KEY=VALUE", help="A parameter of every --method, or of the one named. Repeatable."),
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
