"""Thresholds, and deciding each one from mocks."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import Band
from darksignal_cli.statistics.jackknife import Jackknife

CONFIG_OPTIONS = ("lmin", "lmax", "debiased", "allow_inconclusive")
# The one-sided chances that a test on one sky wrongly gives a PASS, and a FAIL. Any one test can FAIL a map, so the
# second is shared among its bands, regions and bins.
PASS_ERROR = FAIL_ERROR = 0.01


@dataclass(frozen=True)
class Gates:
    """The default thresholds. A *deficit* or an *excess* is against linear regression on the same mocks.

    The clean transfer of 0.95 and the removal of 0.80 are the DarkSignal paper's. The other 0.05s apply its tolerance
    band by band, and on both sides. Under a selection a method must also fit real structure, so it gets twice that.
    The unproved limits and the leftover power are about the smallest that the 50 modes at ℓ < 10 of half a sky can
    exclude: those measure a power to 20%. A forced loss of 0.30 halves a band's power.
    """

    min_clean_transfer: float = 0.95
    max_transfer_deficit: float = 0.05
    max_transfer: float = 1.05
    max_added_power_excess: float = 0.05
    max_contaminated_deficit: float = 0.10
    min_removal: float = 0.80
    max_removal: float = 1.20
    max_removal_gap: float = 0.05
    max_forced_loss: float = 0.30
    max_unproved_deficit: float = 0.15
    max_unproved_added_power: float = 0.25
    """These two are what an audit of one sky, without the corrector, must exclude for a PASS."""
    max_leftover_power: float = 0.25
    """Of a method, averaged over the selections that the data allow."""
    paper: bool = False
    """Apply only the paper's one-sided gates, on its ρ = 0 worlds."""

    @classmethod
    def named(cls, name: str | Path) -> Self:
        """ "default", "paper", or a TOML file that sets thresholds, at its top or under [gates]."""
        if name in ("default", "paper"):
            return cls(paper=name == "paper")
        try:
            settings = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"`gates` takes default, paper or a TOML file; {name}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"{name} is not valid UTF-8 TOML: {error}.") from error
        table = settings.pop("gates") if isinstance(settings.get("gates"), dict) else {}
        if "inputs" in settings:
            # A config file, whose [gates] also holds options.
            return cls.from_settings({k: v for k, v in table.items() if k not in CONFIG_OPTIONS}, str(name))
        return cls.from_settings(settings | table, str(name))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], source: str) -> Self:
        known = [each.name for each in fields(cls)]
        for key, value in settings.items():
            if key not in known:
                nearest = difflib.get_close_matches(key, known, 1, cutoff=0)[0]
                raise InputError(f"{source}: unknown gate {key!r}. Did you mean {nearest!r}?")
            if isinstance(value, bool) != (key == "paper") or not isinstance(value, int | float) or math.isnan(value):
                raise InputError(
                    f"{source}: {key} must be {'true or false' if key == 'paper' else 'a number'}, not {value!r}."
                )
        return cls(**settings)


@dataclass(frozen=True)
class GateResult:
    control: str
    quantity: str
    band: Band | None
    estimate: Estimate
    side: Literal["min", "max"]
    limit: float
    verdict: Verdict
    id: str = field(kw_only=True)
    """What was tested and what was measured, such as zero.clean_transfer. Logic reads this, and never the words."""

    @property
    def source(self) -> str:
        return self.id.partition(".")[0]

    @property
    def measure(self) -> str:
        return self.id.partition(".")[2]

    @property
    def breach(self) -> float:
        """How far the estimate lies on the wrong side of the limit."""
        return (self.estimate.value - self.limit) * (1 if self.side == "max" else -1)

    def sentence(self) -> str:
        where = f" at {self.band.label}" if self.band else ""
        value, low, high = self.estimate.value, self.estimate.low, self.estimate.high
        figure = f"{value:.3f} ({low:.3f} to {high:.3f})" if low < high else f"{value:.2g}"
        shown = "withheld" if math.isnan(value) else figure
        return f"with {self.control}, {self.quantity}{where} is {shown} against a {self.side}imum of {self.limit:g}"


@dataclass(frozen=True, eq=False)
class Gate:
    """A one-sided limit on a statistic of the mocks."""

    control: str
    quantity: str
    statistic: Jackknife
    side: Literal["min", "max"]
    limit: float
    band: Band | None = None
    id: str = field(kw_only=True)

    def decide(self, pass_error: float, fail_error: float) -> GateResult:
        """PASS or FAIL where the statistic clears the limit with that one-sided chance of error.

        Each is Student's t test on the jackknife error: PASS if breach + t·σ ≤ 0, and FAIL if breach − t·σ > 0.
        """
        breach = (self.statistic.value - self.limit) * (1 if self.side == "max" else -1)
        verdict = Verdict.INCONCLUSIVE
        if breach + self.statistic.margin(pass_error) <= 0:
            verdict = Verdict.PASS
        elif breach - self.statistic.margin(fail_error) > 0:
            verdict = Verdict.FAIL
        return GateResult(
            self.control,
            self.quantity,
            self.band,
            self.statistic.estimate(),
            self.side,
            self.limit,
            verdict,
            id=self.id,
        )


def gate_verdict(broken: bool, holds: bool) -> Verdict:
    """Evidence that neither breaks a gate nor shows that it holds leaves it undecided."""
    return Verdict.FAIL if broken else Verdict.PASS if holds else Verdict.INCONCLUSIVE
