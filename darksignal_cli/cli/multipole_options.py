"""The options for P(k) multipoles, and the steps that transfer, impact and controls take with --statistic pk."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NoReturn

from typer import Option

from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

if TYPE_CHECKING:
    from darksignal_cli.cli.parts import Samples
    from darksignal_cli.cli.session import Session
    from darksignal_cli.cli.theory_options import TheoryOptions
    from darksignal_cli.methods.method import Method


@dataclass(frozen=True)
class MultipoleOptions:
    HEADING: ClassVar[str] = "P(k) multipoles"

    statistic: Annotated[
        Literal["cl", "pk"] | None,
        Option(help="cl, the default, or pk for the multipoles of a catalogue with redshifts."),
    ] = None
    kmin: Annotated[float | None, Option(metavar="K", help="In h/Mpc. Default: one bin's width.")] = None
    kmax: Annotated[float | None, Option(metavar="K", help="Default: 0.08.")] = None
    dk: Annotated[float | None, Option(metavar="K", help="A bin's width. Default: to suit the volume.")] = None
    multipoles: Annotated[str | None, Option(metavar="L,L,…", help="Default: 0,2,4.")] = None
    cell: Annotated[float | None, Option(metavar="SIZE", help="In Mpc/h. Default: the largest that serves.")] = None
    fkp_power: Annotated[float | None, Option(metavar="P", help="P₀ of the FKP weights. Default: 10,000.")] = None

    @property
    def wanted(self) -> bool:
        """Whether the statistic is P(k). If not, any option for it is refused."""
        if self.statistic != "pk" and (settings := self._settings()):
            raise InputError(f"{flag(next(iter(settings)))} needs --statistic pk.")
        return self.statistic == "pk"

    def transfer(
        self,
        running: "Session",
        samples: "Samples",
        method: "Method",
        theory: "TheoryOptions",
        out: Path,
        *,
        edges: str | None,
        own_mocks: list[Path] | None,
        unused: Mapping[str, Any],
        **options: Any,
    ) -> NoReturn:
        """`unused` are the command's options and groups that mean nothing for P(k), by name. None is left unset."""
        from darksignal_cli.experiments.multipoles.transfer import multipole_transfer
        from darksignal_cli.io.formats.rows import TABLE_SUFFIX
        from darksignal_cli.io.sources import expand
        from darksignal_cli.reports.multipoles import multipole_transfer_document

        _refuse({**unused, "fnl_p": theory.fnl_p})
        paths = [str(path) for path in expand(own_mocks, TABLE_SUFFIX)]
        running.protect(samples.first, *paths)
        keywords = self._keywords(running, options | _theory(theory) | {"edges": _numbers("edges", edges, float)})
        result = multipole_transfer(samples.bins, method, own_mocks=paths, **keywords)
        result.write(out)
        running.finish(result.to_dict(), multipole_transfer_document(result, str(out)))

    def impact(
        self,
        running: "Session",
        samples: "Samples",
        method: "Method",
        theory: "TheoryOptions",
        *,
        edges: str | None,
        unused: Mapping[str, Any],
        **options: Any,
    ) -> NoReturn:
        from darksignal_cli.experiments.multipoles.impact import multipole_impact
        from darksignal_cli.reports.multipoles import multipole_impact_document

        _refuse(unused)
        running.protect(samples.first)
        options |= _theory(theory) | {"fnl_p": theory.fnl_p, "edges": _numbers("edges", edges, float)}
        result = multipole_impact(samples.bins, method, **self._keywords(running, options))
        running.finish(result.to_dict(), multipole_impact_document(result))

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in given(self).items() if name != "statistic"}

    def _keywords(self, running: "Session", options: Mapping[str, Any]) -> dict[str, Any]:
        keywords = self._settings() | {"multipoles": _numbers("multipoles", self.multipoles, int), **options}
        keywords |= {"seed": running.options.seed, "runner": running.runner}
        return {name: value for name, value in keywords.items() if value is not None}


@dataclass(frozen=True)
class MultipoleGateOptions(MultipoleOptions):
    bias: Annotated[float | None, Option(metavar="B", help="The linear bias. Default: fitted to the data.")] = None
    max_bias: Annotated[
        float | None, Option(metavar="SIGMAS", help="The most bias beyond linear regression's. Default: 0.5.")
    ] = None

    def controls(self, running: "Session", samples: "Samples", method: "Method", **options: Any) -> NoReturn:
        from darksignal_cli.experiments.multipoles.controls import multipole_controls
        from darksignal_cli.reports.controls import controls_document
        from darksignal_cli.reports.multipoles import multipole_controls_document

        result = multipole_controls(samples.bins, method, **self._keywords(running, options))
        document = multipole_controls_document(result, samples.document(result.angular, controls_document))
        running.finish(result.to_dict(), document)


def _theory(theory: "TheoryOptions") -> dict[str, Any]:
    _refuse({"nz": theory.nz, "magnification": theory.magnification})
    bias = _numbers("bias", ",".join(theory.bias) if theory.bias else None, float)
    if bias and len(bias) > 1:
        raise InputError("With --statistic pk, --bias takes one number: the bias at the effective redshift.")
    return {"bias": bias[0] if bias else None, "rsd": not theory.no_rsd, "cosmology": theory.built_cosmology()}


def _numbers(option: str, text: str | None, kind: type) -> list[Any] | None:
    try:
        return None if text is None else [kind(each) for each in text.split(",")]
    except ValueError:
        raise InputError(f"With --statistic pk, {flag(option)} takes numbers, not {text!r}.") from None


def _refuse(unused: Mapping[str, Any]) -> None:
    for name, value in unused.items():
        if is_dataclass(value):
            _refuse(given(value))
        elif value is not None and value is not False and value != []:
            raise InputError(f"{flag(name)} does not apply to --statistic pk.")
