"""An independent map of the survey's structure, such as CMB lensing, on the survey's own pixels."""

from dataclasses import dataclass

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.base import Array


@dataclass(frozen=True, eq=False)
class AlignedTracer:
    """`values` and `mask` have one element for each pixel of a footprint, and both are 0 where it is masked."""

    name: str
    values: Array
    mask: Array
    lmin: int
    lmax: int
    """The tracer has power at lmin ≤ ℓ ≤ lmax."""
    response: Array
    """What its filter, and the pixels of both maps, make of a theory cross-spectrum, at `geometry.scales`."""
    cross_spectrum: Spectrum | None = None
    """The user's, between the sample and the tracer, before `response`."""
    foregrounds: tuple[str, ...] = ()
    """Templates that may contaminate the tracer itself."""
    frames_stated: bool = True
    notes: tuple[str, ...] = ()
    imprint: Array | None = None
    """The mark of its own mask, where the stored map had one. It has been taken out of `values`."""
