"""What is measured, and what the mocks assume."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.theory.cosmology import Cosmology

# DESI's f_NL fits end here.
DEFAULT_KMAX = 0.08
BIN_WIDTHS = (0.002, 0.005, 0.01)
MAX_BINS = 200
RANGES = {
    "kmin": (0.0, 1.0, " h/Mpc"),
    "kmax": (0.005, 1.0, " h/Mpc"),
    "dk": (0.0005, 1.0, " h/Mpc"),
    "cell": (0.1, 300.0, " Mpc/h"),
    "fkp_power": (0.0, 1e6, " (Mpc/h)³"),
    "bias": (0.1, 10.0, ""),
}


@dataclass(frozen=True)
class MultipoleSettings:
    """Wavenumbers are in h/Mpc and lengths in Mpc/h. What is None is chosen to suit the survey."""

    kmin: float | None = None
    kmax: float | None = None
    dk: float | None = None
    edges: Sequence[float] | None = None
    """The edges of the bins, in place of the three above."""
    cell: float | None = None
    multipoles: Sequence[int] = (0, 2, 4)
    fkp_power: float = 10_000.0
    bias: float | None = None
    """The linear bias at the effective redshift. It is fitted to the monopole if it is not given."""
    rsd: bool = True
    cosmology: Cosmology = field(default_factory=Cosmology)

    def __post_init__(self) -> None:
        for name, (low, high, unit) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"`{name}` must be from {low:g} to {high:g}{unit}, not {value:g}.")
        if 0 not in self.multipoles or not set(self.multipoles) <= {0, 2, 4}:
            raise InputError("`multipoles` takes 0, and any of 2 and 4.")
        object.__setattr__(self, "multipoles", tuple(sorted(set(map(int, self.multipoles)))))
        if self.edges is not None:
            if (self.kmin, self.kmax, self.dk) != (None, None, None):
                raise InputError("`edges` sets the bins, so it takes no `kmin`, `kmax` or `dk`.")
            widths = np.diff(self.edges)
            if not (
                len(widths) and np.all(widths >= 0.999 * RANGES["dk"][0]) and 0 <= self.edges[0] < self.edges[-1] <= 1
            ):
                raise InputError("For P(k), `edges` takes wavenumbers from 0 to 1 h/Mpc that ascend by 0.0005 or more.")

    def bin_edges(self, volume: float) -> Array:
        """By default the bins are about as wide as the fundamental mode of a cube of the survey's volume."""
        if self.edges is not None:
            edges = np.array(self.edges, float)
        else:
            dk = self.dk or min(BIN_WIDTHS, key=lambda width: abs(np.log(width * np.cbrt(volume) / (2 * np.pi))))
            kmin, kmax = dk if self.kmin is None else self.kmin, self.kmax or DEFAULT_KMAX
            if kmax - kmin < 0.999 * dk:
                raise InputError(f"No bin of width {dk:g} (`dk`) fits between `kmin` {kmin:g} and `kmax` {kmax:g}.")
            edges = np.append(kmin + dk * np.arange(round((kmax - kmin) / dk)), kmax).round(10)
        if len(edges) > MAX_BINS + 1:
            raise InputError(f"There are {len(edges) - 1} bins in k, and the most is {MAX_BINS}. Make them wider.")
        return edges
