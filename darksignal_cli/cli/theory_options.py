"""The options that describe a sample to linear theory, and those that choose the bands of its spectra."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Option

from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

if TYPE_CHECKING:
    from darksignal_cli.theory.angular import Theory
    from darksignal_cli.theory.cosmology import Cosmology

Edges = Annotated[str | None, Option(metavar="L,L,…", help="Your band edges. Default: 12 logarithmic bands.")]
SelectionOut = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the covariance that the uncertain selection adds, and draws of the weights."),
]
MocksOrDefault = Annotated[
    int | None, Option(metavar="N", help="How many mocks to draw. Default: 200.", rich_help_panel="Mocks")
]


@dataclass(frozen=True)
class TheoryOptions:
    HEADING: ClassVar[str] = "Theory"

    nz: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Text with z and n(z), for theory spectra. One for each bin.")
    ] = None
    bias: Annotated[
        list[str] | None,
        Option(metavar="B", help="The linear bias, or text with z and b(z). Once, or once for each bin."),
    ] = None
    no_rsd: Annotated[bool | None, Option("--no-rsd", help="Leave out redshift distortions.")] = None
    magnification: Annotated[
        list[float] | None,
        Option(metavar="S", help="Add magnification, with this slope d log₁₀N/dm. Once, or once for each bin."),
    ] = None
    fnl_p: Annotated[float | None, Option(metavar="P", help="f_NL's effect goes as b − p. Default: 1.")] = None
    cosmology: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Change omega_c, omega_b, h, n_s, a_s or m_nu from Planck 2018. Repeatable."),
    ] = None

    def built_cosmology(self) -> "Cosmology":
        from darksignal_cli.theory.cosmology import Cosmology

        return Cosmology.from_settings(by_name("cosmology", self.cosmology))

    def build(self) -> "Theory | None":
        if not self.nz:
            if settings := [name for name, value in given(self).items() if value is not False and value != []]:
                raise InputError(f"{flag(settings[0])} needs --nz.")
            return None
        if not self.bias:
            raise InputError("--nz needs --bias, the sample's linear bias.")
        from darksignal_cli.experiments.impact.reading import load_theory

        more: dict[str, Any] = {} if self.fnl_p is None else {"fnl_p": self.fnl_p}
        return load_theory(
            self.nz,
            self.bias,
            magnification=self.magnification or None,
            rsd=not self.no_rsd,
            cosmology=self.built_cosmology(),
            **more,
        )


def by_name(option: str, settings: list[str] | None) -> dict[str, str]:
    """From NAME=VALUE settings."""
    named: dict[str, str] = {}
    for setting in settings or []:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not (name and equals and value):
            raise InputError(f"{flag(option)} takes a name, = and a value, not {setting!r}.")
        if name in named:
            raise InputError(f"{flag(option)} sets {name} twice.")
        named[name] = value
    return named


def parse_edges(edges: str | None) -> list[int] | None:
    if edges is not None and not all(edge.strip().isdecimal() for edge in edges.split(",")):
        raise InputError(f"--edges takes whole numbers such as 2,10,30, not {edges!r}.")
    return None if edges is None else [int(edge) for edge in edges.split(",")]
