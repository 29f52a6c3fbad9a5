"""What the speed benchmark can time. A case is named JOB/SIZE/cli or JOB/SIZE/api."""

from dataclasses import dataclass

SIZES = {"flat": "64² world", "catwise": "CatWISE", "desi": "DESI size", "des": "DES size", "desi10": "10 × DESI size"}
# Nside, pixels and templates.
SYNTHETIC = {"desi": (256, 270_000, 13), "des": (512, 400_000, 100), "desi10": (512, 2_700_000, 13)}


@dataclass(frozen=True)
class Job:
    """`cli` follows `darksignal`, and `api` is Python that may use the names in speed_child.py."""

    cli: str | None
    api: str | None = None
    needs: tuple[str, ...] = ()
    """Keys of PREREQUISITES."""
    sizes: tuple[str, ...] = tuple(SIZES)


MAPS = "{data} {templates}"
PREREQUISITES = {
    "weights.fits": f"correct {MAPS} --out weights.fits --save-model model.json",
    "exported": f"export {MAPS} --mocks 8 --out exported",
}
WEIGHTS = ("weights.fits",)
ON_SPHERE = tuple(size for size in SIZES if size != "flat")
NO_MAPS = ("flat",)
ONE = "--jobs 1"

COMMANDS = {
    "simulate": Job(f"simulate {MAPS} --out {{out}}.fits", "ds.simulate(load()).write(out + '.fits')"),
    "inspect": Job("inspect {data}", "ds.inspect_file(data)"),
    "correct": Job(f"correct {MAPS} --out {{out}}.fits", "ds.correct(load()).write(out + '.fits')"),
    "evaluate": Job(
        "evaluate model.json {templates} --out {out}.fits",
        "ds.evaluate(ds.SavedModel.read('model.json'), ds.load(None, templates)).write(out + '.fits')",
        WEIGHTS,
        ON_SPHERE,
    ),
    "inject": Job(f"inject {MAPS} {ONE}", "ds.inject(load())"),
    "decompose": Job(f"decompose {{mock_source}} {ONE}", "ds.decompose(ds.load(*mock_source))"),
    "crossfit": Job(f"crossfit {MAPS} --method linear {ONE}", "ds.crossfit(load(), 'linear')"),
    "audit-weights": Job(
        f"audit weights.fits {{templates}} {ONE}",
        "ds.audit(ds.load(None, templates, weights='weights.fits'))",
        WEIGHTS,
        ON_SPHERE,
    ),
    "audit-data": Job(
        f"audit weights.fits --data {MAPS} {ONE}", "ds.audit(load(weights='weights.fits'))", WEIGHTS, ON_SPHERE
    ),
    "audit-method": Job(
        f"audit weights.fits --data {MAPS} --method whitened {ONE}",
        "ds.audit(load(weights='weights.fits'), 'whitened')",
        WEIGHTS,
        ON_SPHERE,
    ),
    "controls": Job(f"controls {MAPS} {ONE}", "ds.controls(load())"),
    "run": Job(f"run audit.toml {ONE}"),
    "transfer": Job(f"transfer {MAPS} --mocks 16 --out {{out}}.fits {ONE}", "ds.transfer(load(), mocks=16)"),
    "export": Job(f"export {MAPS} --mocks 8 --out {{out}}", "ds.export_mocks(load(), out, mocks=8)"),
    "grade": Job("grade exported", "ds.grade_export('exported')", ("exported",)),
    "ensemble": Job(f"ensemble {MAPS} --method linear --method whitened {ONE}"),
    "case-study": Job(f"case-study {MAPS} --method linear --method whitened {ONE}"),
    "study": Job(f"study quick --out {{out}} {ONE}", sizes=NO_MAPS),
    "check": Job("check --method whitened", "ds.check_corrector('whitened')", sizes=NO_MAPS),
    "methods": Job("methods", "ds.list_methods()", sizes=NO_MAPS),
    "new": Job("new config {out}.toml", sizes=NO_MAPS),
}
FOR_TARGETS = {
    **{
        f"fit-{method}": Job(None, f"fit('{method}')", sizes=("catwise",))
        for method in ("whitened", "regressis-network", "regressis-forest")
    },
    "slow-corrector": Job(f"controls {MAPS} --method speed_child:slow {ONE}", sizes=("catwise",)),
    "two-cores": Job(f"controls {MAPS} --jobs 2", sizes=("desi",)),
    "one-worker": Job(f"controls {MAPS} {ONE}", sizes=("catwise",)),
    "two-workers": Job(f"controls {MAPS} --jobs 2", sizes=("catwise",)),
    "one-worker-short": Job(f"controls {MAPS} --mocks 8 {ONE}", sizes=("desi",)),
    "two-workers-short": Job(f"controls {MAPS} --mocks 8 --jobs 2", sizes=("desi",)),
    "two-copies": Job(f"controls {MAPS} {ONE}", sizes=("catwise",)),
    "help": Job("--help", sizes=NO_MAPS),
    "first-result": Job("inject --rho 0.3 --method linear", sizes=NO_MAPS),
}
JOBS = COMMANDS | FOR_TARGETS
CASES = [
    f"{name}/{size}/{way}"
    for size in SIZES
    for name, job in JOBS.items()
    for way in ("cli", "api")
    if size in job.sizes and getattr(job, way)
]
# The commands that are quick enough to compare at ten times the pixels.
SCALED = ("simulate", "correct", "evaluate", "inject", "audit-weights")

GROUPS = {
    # What only wall time on an idle machine can settle.
    "wall": ["help/*", "first-result/*", "one-worker*", "two-*", "correct/des/cli"],
    # What CPU time can settle, less the cases that would make it run for hours.
    "cpu": [
        *(f"{name}/{size}/*" for name in COMMANDS for size in ("flat", "catwise") if name != "study"),
        "fit-*",
        "slow-corrector/*",
        *(f"{name}/{size}/cli" for name in ("inspect", *SCALED) for size in ("desi", "des", "desi10")),
        "correct/desi/api",
        "correct/des/api",
    ],
}
