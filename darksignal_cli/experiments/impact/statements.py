"""What an impact assumed, and what it did not test."""

from collections.abc import Mapping, Sequence

from darksignal_cli.core.advice import Advice, Command, Needed
from darksignal_cli.experiments.impact.dipole_figures import KINEMATIC_DIPOLE
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.grading.controls.verdict import sky_sentence


def assumptions(collection: Collection, parameters: Sequence[str], fixed: bool, debiased: bool) -> tuple[str, ...]:
    skies, setup = collection.skies(), collection.bins[0].whole
    lines = [(f"{name}: " if len(skies) > 1 else "") + sky_sentence(sky) for name, sky in skies.items()]
    if collection.has_data and not setup.blind:
        lines.append("The mocks are then moved to the best fit, where the bias and σ are taken.")
    else:
        lines.append("The bias and σ are taken at the fiducial parameters, and not at a fit to the data.")
        if "dipole" in parameters:
            lines.append(f"The true dipole is {KINEMATIC_DIPOLE}, and points where the correction does most harm.")
    if not collection.has_data:
        lines.append(f"The mocks' contamination is {setup.contamination}.")
    if collection.theory:
        lensing = " The tracer is the lensing convergence of the CMB." if collection.tracer else ""
        lines.append(f"Clustering follows linear theory over the bands fitted, and shot noise is Poisson.{lensing}")
    if fixed:
        lines.append("Fixed weights cannot be refitted to mocks, so the slope and response are linear regression's.")
    if debiased:
        lines.append("The analysis publishes the debiased value and its error (`debiased`).")
    return tuple(lines)


def not_tested(collection: Collection, rival: Mapping[str, float]) -> tuple[str, ...]:
    lines: list[str] = ["Contamination that no template traces."]
    if rival:
        values = ", ".join(f"{name} = {value:.3g}" for name, value in rival.items())
        lines.insert(0, f"A second solution, {values}, fits about as well. The errors do not allow for it.")
    if not collection.has_data:
        lines.append(Advice("Your survey's own selection.", Command("impact", {"data": Needed("COUNTS")})))
    if collection.tracer:
        lines.append("Foregrounds in the tracer.")
    else:
        lines.append("Templates that hold signal: the mocks' signal knows nothing of them.")
    return tuple(lines)
