"""Measuring how far a correction moves the parameters that a team publishes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.impact import statements
from darksignal_cli.experiments.impact.data import CorrectedData
from darksignal_cli.experiments.impact.dipole_figures import DipoleImpact, JointFit, dipole_figures
from darksignal_cli.experiments.impact.fitting import SpectrumFit
from darksignal_cli.experiments.impact.mocks import Mocked
from darksignal_cli.experiments.impact.model import AMPLITUDE, DIPOLE, FNL, Derivative, SpectrumModel
from darksignal_cli.experiments.impact.result import Impact
from darksignal_cli.experiments.impact.spectrum_figures import BandShift, spectrum_figures
from darksignal_cli.experiments.impact.verdict import (
    DEFAULT_MAX_BIAS,
    ParameterImpact,
    check_max_bias,
    parameter_gates,
    verdict_of,
)
from darksignal_cli.experiments.transfer.collection import Collection, Sources, named_sources
from darksignal_cli.experiments.transfer.selection import chosen_bands
from darksignal_cli.experiments.transfer.trials import DEFAULT_MOCKS, MIN_MOCKS
from darksignal_cli.geometry.bands import Band, merged_bands
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, check_mocks
from darksignal_cli.io.sources import record_file
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.theory.angular import Theory

# With the slopes, these take no more fits than the controls do. They fix σ to 7%.
MOCKS_FOR_SLOW_FITS = 96
# Linear theory is fitted no further than this wavenumber, in h/Mpc, at the nearest bin's mean redshift.
LINEAR_LIMIT = 0.1


def impact(
    source: Sources,
    method: MethodLike | None = None,
    *,
    parameters: str | Sequence[str] = (),
    derivatives: Mapping[str, Derivative] | None = None,
    theory: Theory | None = None,
    tracer: Tracer | None = None,
    max_bias: float = DEFAULT_MAX_BIAS,
    debiased: bool = False,
    mocks: int | None = None,
    edges: Sequence[int] | None = None,
    lmin: int | None = None,
    lmax: int | None = None,
    blind: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Impact:
    """Grade a method, or the weights that the source was loaded with, by how far it moves each parameter.

    `parameters` are amplitude, fnl and dipole, and `derivatives` define more. With none, the amplitude is fitted. The
    source may have regions, or be the bins of `load_bins`. `debiased` declares that the analysis publishes the
    debiased values, so that the verdict is on their systematic error and not on the bias. `mocks` defaults to 200 for
    least squares and fixed weights, and otherwise to 96.
    """
    derivatives = derivatives or {}
    named = [parameters] if isinstance(parameters, str) else list(parameters) or ([] if derivatives else [AMPLITUDE])
    with_spectra = bool(derivatives or set(named) - {DIPOLE})
    sources = _checked_sources(source, theory, method, assume)
    fixed = next(iter(sources.values())).weight_map
    chosen = as_method("linear" if fixed else DEFAULT_METHOD if method is None else method)
    if mocks is None:
        mocks = DEFAULT_MOCKS if chosen.is_least_squares else MOCKS_FOR_SLOW_FITS
    _check_settings(chosen, named, derivatives, theory, mocks, max_bias)
    if not with_spectra and (tracer or edges or lmin or lmax):
        raise InputError("`tracer`, `edges`, `lmin` and `lmax` apply to spectra, and the dipole alone fits none.")

    with one_thread():
        joints = {name: JointFit.of(each) for name, each in sources.items() if DIPOLE in named}
        matched = {name: joints[name].removed_from(each) if joints else each for name, each in sources.items()}
        collection = Collection.of(matched, assume, seed, tracer=tracer, theory=theory, fnl=FNL in named, blind=blind)
        spectra = collection.statistic(_bands(collection, edges, lmin, lmax), without_dipole=bool(joints))
        model = SpectrumModel.of(collection, spectra, named, derivatives) if with_spectra else None
        fit = SpectrumFit.of(collection, spectra, model) if model else None
        data = CorrectedData.of(collection, list(sources.values()), None if fixed else chosen)
    mocked = Mocked.draw(collection, spectra, chosen, fit, joints, data, mocks, runner or Runner())
    with one_thread():
        withheld = collection.mismatch(spectra.bands, mocked.spectra)
        figures, bands, dipoles = _figures(mocked, joints, data, blind)
        second = fit.rival(data.vectors(fit.windows)[0]) if fit and data and not blind else None
        rival = dict(zip(figures, second, strict=False)) if second is not None else {}

    label = f"weighting by {fixed.name}" if fixed else chosen.label
    gates = parameter_gates(figures, max_bias, debiased)
    options = {"parameters": named, "derivatives": list(derivatives), "max_bias": max_bias, "debiased": debiased}
    options |= {"mocks": mocks, "edges": edges, "lmin": lmin, "lmax": lmax, "blind": blind}
    options |= {} if fixed else {"method": chosen.describe()}
    files = [record_file(Path(each), "derivative") for each in derivatives.values() if isinstance(each, str | PathLike)]
    scales = f", over {spectra.bands[0].low} ≤ ℓ ≤ {spectra.bands[-1].high - 1}" if fit else ""
    result = Impact(
        *collection.record(files, **options),
        *verdict_of(label, gates),
        (f"The effect of {label} on {', '.join(figures)}, on {mocks} mocks{scales}",),
        statements.not_tested(collection, rival),
        statements.assumptions(collection, named, fixed is not None, debiased),
        gates,
        label,
        mocks,
        figures,
        next(iter(dipoles.values())) if len(dipoles) == 1 else None,
        dipoles if len(dipoles) > 1 else {},
        bands,
        collection.skies(),
        None,
        None if blind else mocked,
    )
    if blind and data and theory is None and not (assume and assume.spectrum):
        result = result.without_clustering(fixed is not None)
    return result.withholding(withheld) if withheld else result


def _figures(
    mocked: Mocked, joints: Mapping[str, JointFit], data: CorrectedData | None, blind: bool
) -> tuple[dict[str, ParameterImpact], tuple[BandShift, ...], dict[str, DipoleImpact]]:
    figures: dict[str, ParameterImpact] = {}
    bands: tuple[BandShift, ...] = ()
    if calibration := mocked.calibration:
        vectors = data.for_spectra(calibration.fit.windows, mocked.chance_fit) if data else None
        figures, bands = spectrum_figures(calibration, vectors, blind)
    dipoles = {}
    for field, (name, joint) in enumerate(joints.items()):
        own = data.for_dipole(field, joint, mocked.chance_fit) if data else None
        found, dipoles[name] = dipole_figures(mocked.dipoles[field], joint, own, blind, f"_{name}" * (len(joints) > 1))
        figures |= found
    return figures, bands, dipoles


def _bands(collection: Collection, edges: Sequence[int] | None, lmin: int | None, lmax: int | None) -> Sequence[Band]:
    geometry, theory = collection.geometry, collection.theory
    if edges is not None:
        if lmin or lmax:
            raise InputError("`edges` sets the range of multipoles, so it takes no `lmin` or `lmax`.")
        return chosen_bands(geometry, edges)
    if lmax is None and theory:
        nearest = theory.cosmology.distance(min(sample.mean_redshift for sample in theory.samples))
        lmax = int(LINEAR_LIMIT * theory.cosmology.h * nearest)
    low = geometry.min_scale if lmin is None else lmin
    high = min(geometry.max_scale, geometry.max_scale if lmax is None else lmax) + 1
    if not geometry.min_scale <= low < high:
        raise InputError(f"`lmin` must be from {geometry.min_scale} to {high - 1}. For ℓ = 1, use `parameter=dipole`.")
    inner = [band.low for band in chosen_bands(geometry, None) if low < band.low < high]
    return merged_bands(geometry, [low, *inner, high], 4)


def _checked_sources(
    source: Sources, theory: Theory | None, method: MethodLike | None, assume: Assumptions | None
) -> dict[str, Inputs]:
    sources = {}
    for name, inputs in named_sources(source, theory).items():
        if not (isinstance(inputs, Inputs) and isinstance(inputs.footprint.geometry, Sphere)):
            raise InputError(
                "Parameters are fitted on the sphere. Give HEALPix data, or before there are any, `templates`."
            )
        if inputs.survey and assume and (assume.contamination or assume.amplitude is not None):
            raise InputError(
                "With data, the mocks have the selection fitted to them, and take no `contamination` or `amplitude`."
            )
        if assume and assume.amplitude is not None and assume.contamination == "none":
            raise InputError("`amplitude` would change nothing with `contamination=none`.")
        if weights := inputs.weight_map:
            if inputs.survey is None or method is not None:
                raise InputError("Fixed `weights` need the data that they are for, and take no `method`.")
            if weights.invalid:
                raise InputError(f"{weights.name} does not hold valid weights: {weights.invalid}.")
            inputs = replace(inputs, survey=replace(inputs.survey, multiplicative=True), world=None)
        sources[name] = inputs
    return sources


def _check_settings(
    method: Method,
    named: Sequence[str],
    derivatives: Mapping[str, Derivative],
    theory: Theory | None,
    mocks: int,
    max_bias: float,
) -> None:
    check_mocks(mocks)
    check_max_bias(max_bias)
    if mocks < MIN_MOCKS:
        raise InputError(f"An impact needs at least {MIN_MOCKS} mocks, not {mocks}.")
    if method.traits.oracle:
        raise InputError(f"{method.name!r} is an oracle: it sees the truth, so it gets no verdict.")
    if unknown := set(named) - {AMPLITUDE, FNL, DIPOLE}:
        raise InputError(
            f"`parameter` takes amplitude, fnl or dipole, not {min(unknown)!r}. Define others with `derivative`."
        )
    if taken := [name for name in derivatives if name == FNL or name.startswith((AMPLITUDE, "cross_", DIPOLE))]:
        raise InputError(f"{taken[0]!r} is kept for a built-in parameter. Give the `derivative` another name.")
    if FNL in named and theory is None:
        raise InputError("f_NL needs the sample's redshifts and bias: give `nz` and `bias`.")
