"""What the speed benchmark can time. A case is named JOB/SIZE/cli or JOB/SIZE/api."""

from dataclasses import dataclass

SIZES = {"catwise": "CatWISE", "desi": "DESI size", "des": "DES size", "rubin": "Rubin size"}
# Nside, pixels, templates and redshift bins.
SYNTHETIC = {
    "desi": (256, 270_000, 13, 1),
    "des": (512, 400_000, 100, 1),
    "rubin": (512, 1_370_000, 20, 5),
    "rubin1024": (1024, 5_490_000, 50, 1),
}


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
    "bin_weights.fits": "correct maps/bins.fits --bin-columns COUNTS,BIN1,BIN2,BIN3,BIN4 {templates} --out bin.fits",
    "exported": f"export {MAPS} --mocks 2 --out exported",
}
WEIGHTS = ("weights.fits",)
NO_MAPS, ALL = ("flat",), (*SIZES, "rubin1024")
ONE = "--jobs 1"
# A command's time is its start plus its mocks, and a few mocks show both.
FEW = f"--mocks 2 {ONE}"

COMMANDS = {
    "simulate": Job(f"simulate {MAPS} --out {{out}}.fits", "ds.simulate(load()).write(out + '.fits')"),
    "inspect": Job("inspect {data}", "ds.inspect_file(data)"),
    "vet": Job(f"vet {MAPS} {ONE}", "ds.vet(load())"),
    "correct": Job(f"correct {MAPS} --out {{out}}.fits", "ds.correct(load()).write(out + '.fits')", sizes=ALL),
    "evaluate": Job(
        "evaluate model.json {templates} --out {out}.fits",
        "ds.evaluate(ds.SavedModel.read('model.json'), ds.load(None, templates)).write(out + '.fits')",
        WEIGHTS,
    ),
    "inject": Job(f"inject {MAPS} {FEW}", "ds.inject(load(), mocks=2)"),
    "decompose": Job(f"decompose {{templates}} {FEW}", "ds.decompose(ds.load(None, templates), mocks=2)"),
    "crossfit": Job(f"crossfit {MAPS} --method linear {FEW}", "ds.crossfit(load(), 'linear', mocks=2)"),
    "audit-weights": Job(
        f"audit weights.fits {{templates}} {ONE}",
        "ds.audit(ds.load(None, templates, weights='weights.fits'))",
        WEIGHTS,
    ),
    "audit-data": Job(
        f"audit weights.fits --data {MAPS} {ONE}", "ds.audit(load(weights='weights.fits'))", WEIGHTS, ALL
    ),
    "audit-method": Job(
        f"audit weights.fits --data {MAPS} --method whitened {FEW}",
        "ds.audit(load(weights='weights.fits'), 'whitened', mocks=2)",
        WEIGHTS,
    ),
    "controls": Job(f"controls {MAPS} {FEW}", "ds.controls(load(), mocks=2)"),
    "run": Job(f"run audit.toml {ONE}"),
    "transfer": Job(f"transfer {MAPS} --mocks 8 --out {{out}}.fits {ONE}", "ds.transfer(load(), mocks=8)"),
    "impact": Job(f"impact {MAPS} --mocks 8 {ONE}", "ds.impact(load(), mocks=8)"),
    "export": Job(f"export {MAPS} --mocks 2 --out {{out}}", "ds.export_mocks(load(), out, mocks=2)"),
    "grade": Job("grade exported", "ds.grade_export('exported')", ("exported",)),
    "ensemble": Job(f"ensemble {MAPS} --method linear --method whitened --members 2 {ONE}"),
    "case-study": Job(f"case-study {MAPS} --method linear --method whitened {FEW}"),
    "study": Job(f"study quick --out {{out}} {ONE}", sizes=NO_MAPS),
    "check": Job("check --method whitened", "ds.check_corrector('whitened')", sizes=NO_MAPS),
    "methods": Job("methods", "ds.list_methods()", sizes=NO_MAPS),
    "new": Job("new config {out}.toml", sizes=NO_MAPS),
}
BINS = "maps/bins.fits --bin-columns COUNTS,BIN1,BIN2,BIN3,BIN4"
FOR_RATIOS = {
    **{
        f"fit-{method}": Job(None, f"fit('{method}')", sizes=("catwise",))
        for method in ("whitened", "regressis-network", "regressis-forest")
    },
    "fit-gbm": Job(None, "fit('gbm')", sizes=("rubin",)),
    "correct-two-cores": Job(f"correct {MAPS} --out {{out}}.fits", sizes=("rubin",)),
    "audit-two-cores": Job(f"audit weights.fits --data {MAPS} --jobs 2", needs=WEIGHTS, sizes=("rubin",)),
    "audit-five-bins": Job(
        f"audit bin_weights.fits --kind weight --data {BINS} {{templates}} --jobs 2",
        needs=("bin_weights.fits",),
        sizes=("rubin",),
    ),
    "controls-templates": Job(f"controls {{templates}} {ONE}", sizes=("catwise",)),
    "controls-counts": Job(f"controls {MAPS} {ONE}", sizes=("catwise",)),
    "controls-two-cores": Job(f"controls {MAPS} --jobs 2", sizes=("rubin",)),
    "help": Job("--help", sizes=NO_MAPS),
}

JOBS = COMMANDS | FOR_RATIOS
CASES = [
    f"{name}/{size}/{way}"
    for size in (*NO_MAPS, *ALL)
    for name, job in JOBS.items()
    for way in ("cli", "api")
    if size in job.sizes and getattr(job, way)
]
GROUPS = {"ratios": [f"{name}/*" for name in FOR_RATIOS], "scaling": ["correct/rubin*/cli", "audit-data/rubin*/cli"]}
