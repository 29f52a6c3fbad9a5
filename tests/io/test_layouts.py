"""The layouts that survey teams bring, written by their own libraries, give the weights of a plain map."""

import os
import pickle
import tracemalloc

import fitsio
import healpy as hp
import healsparse
import numpy as np
import pytest
from astropy.io import fits
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds

AREA = hp.nside2pixarea(NSIDE, degrees=True)
DESI_NAMES = {"DUST": "EBV", "STARS": "STARDENS", "DEPTH": "GALDEPTH_R"}


def nested(values):
    return hp.reorder(values, r2n=True)


def pixweight(small, folder, **more):
    columns = {"FRACAREA": 1.0 * small.observed, **{DESI_NAMES[k]: v for k, v in small.templates.items()}}
    columns |= {"FRACAREA_12290": 0.5 * small.observed, "LRG": small.counts / AREA, "ELG": small.counts[::-1] / AREA}
    table = {
        k: nested(np.where(small.observed, np.nan_to_num(v), -1)).astype("f4") for k, v in (columns | more).items()
    }
    table = {"HPXPIXEL": np.arange(len(small.counts)), **table}
    fitsio.write(path := folder / "pw.fits", table, extname="PIXWEIGHTS", header={"HPXNSIDE": NSIDE, "HPXNEST": True})
    return path


def sparse(path, columns):
    pixels = np.flatnonzero(np.isfinite(nested(next(iter(columns.values())))))
    values = np.rec.fromarrays([nested(v)[pixels] for v in columns.values()], names=list(columns))
    if len(columns) == 1:
        values, extra = values[next(iter(columns))], {}
    else:
        extra = {"primary": next(iter(columns))}
    sky = healsparse.HealSparseMap.make_empty(4, NSIDE, values.dtype, **extra)
    sky.update_values_pix(pixels, np.asarray(values))
    sky.write(str(path))
    return path


def as_pixweight(small, folder):
    path = pixweight(small, folder)
    return ds.load(path, path, column="lrg")


def as_des(small, folder):
    pixels = np.flatnonzero(small.observed)
    for (name, values), (index, column) in zip(
        small.templates.items(), [("HPIX", "VALUE"), ("PIXEL", "SIGNAL"), ("pixel", "signal")], strict=True
    ):
        fitsio.write(folder / f"y3.4096_{name}.fits.gz", {index: pixels, column: values[pixels]})
    (folder / "README.txt").touch()
    inputs = ds.load(small.counts_path, folder, file_nside={folder: NSIDE}, ordering="ring")
    assert inputs.footprint.template_names == ("Y3.4096_DEPTH", "Y3.4096_DUST", "Y3.4096_STARS")
    return inputs


def as_healsparse(small, folder):
    return ds.load(sparse(folder / "c.hsp", {"counts": small.counts}), sparse(folder / "t.hsp", small.templates))


def as_sysnet(small, folder):
    pixels = np.random.default_rng(0).permutation(np.flatnonzero(small.observed))
    table = np.zeros(len(pixels), [("hpix", "i8"), ("label", "f8"), ("fracgood", "f8"), ("features", "f8", 3)])
    table["hpix"], table["label"], table["fracgood"] = pixels, small.counts[pixels], 1
    table["features"] = np.column_stack(list(small.templates.values()))[pixels]
    fitsio.write(path := folder / "sysnet.fits", table)
    return ds.load(path, path, nside=NSIDE, ordering="ring")


def as_npy_glob(small, folder):
    np.save(folder / "counts.npy", nested(small.counts).astype(">f4"))
    for name, values in small.templates.items():
        np.save(folder / f"map_{name}.npy", values)
    return ds.load(folder / "counts.npy", folder / "map_*.npy", ordering="ring", file_ordering={"counts.npy": "nested"})


def as_stack(small, folder):
    np.save(folder / "t.npy", np.column_stack(list(small.templates.values())))
    return ds.load(small.counts_path, folder / "t.npy", ordering="ring")


def as_npz(small, folder):
    pixels = np.flatnonzero(small.observed)
    columns = {k: v[pixels] for k, v in {"counts": small.counts, **small.templates}.items()}
    np.savez_compressed(path := folder / "all.npz", pixel=pixels, nside=NSIDE, nest=False, **columns)
    return ds.load(path, path)


def as_fits_vector(small, folder):
    fitsio.write(folder / "c.fits", small.counts)
    return ds.load(folder / "c.fits", small.templates_path, ordering="ring")


@pytest.fixture(scope="module")
def weights(small):
    return ds.correct(small.load()).weights


@pytest.mark.parametrize(
    "layout", [as_pixweight, as_des, as_healsparse, as_sysnet, as_npy_glob, as_stack, as_npz, as_fits_vector]
)
def test_every_layout_gives_the_same_weights(small, weights, tmp_path, layout):
    inputs = layout(small, tmp_path)
    np.testing.assert_array_equal(inputs.survey.counts, small.counts[small.observed])
    np.testing.assert_allclose(ds.correct(inputs).weights, weights, rtol=1e-6)


def test_no_tracer_or_unknown_column_of_a_pixweight_file_becomes_a_template(small, tmp_path):
    path = pixweight(small, tmp_path, MY_SAMPLE=small.counts[::-1] / AREA, HALPHA=small.templates["DUST"] ** 2)
    inputs = ds.load(path, path, column="LRG")
    assert inputs.footprint.template_names == ("EBV", "STARDENS", "GALDEPTH_R")
    assert "did not use ELG, MY_SAMPLE, HALPHA" in " ".join(inputs.notes)
    assert len(ds.load(path, path, column="LRG", use_templates="*").footprint.template_names) == 3
    assert ds.load(path, path, column="LRG", use_templates="ebv,halpha").footprint.template_names == ("EBV", "HALPHA")
    for tracer in ("ELG", "MY_SAMPLE"):
        with pytest.raises(ds.InputError, match=f"{tracer} is a tracer"):
            ds.load(path, path, column="LRG", use_templates=["EBV", tracer])
    with pytest.raises(ds.InputError, match=r"LRG, ELG, MY_SAMPLE.*`column`"):
        ds.load(path, path)


def test_pixweight_coverage_missing_values_and_depths(small, tmp_path):
    depth = 100 * np.exp(small.templates["DEPTH"] / 4)
    depth[:7] = -1
    path = pixweight(small, tmp_path, GALDEPTH_R=depth)
    footprint = ds.load(path, path, column="LRG", coverage_column="fracarea_12290", depth_magnitudes=True).footprint
    assert (len(footprint), set(footprint.coverage)) == (small.observed.sum() - 7, {0.5})
    flux = 5 / np.sqrt(depth[footprint.geometry.pixels]) * 1e-9
    np.testing.assert_allclose(footprint.templates[:, 2], -2.5 * np.log10(flux), rtol=1e-6)
    with pytest.raises(ds.InputError, match="`coverage_column` names FRACAREA_1"):
        ds.load(path, path, column="LRG", coverage_column="FRACAREA_1")


def test_templates_are_picked_and_excluded_by_name(cli, small):
    ran = cli(
        "correct",
        *small.arguments,
        "--use-templates",
        "d*",
        "--exclude-templates",
        "depth",
        "--out",
        "w.fits",
        "--json",
        "-",
    )
    assert ran.json["inputs"]["templates"] == ["DUST"]
    with pytest.raises(ds.InputError, match=r"no template is named STRAS\. The nearest is STARS"):
        small.load(exclude_templates=["stras"])
    with pytest.raises(ds.InputError, match="leave no template"):
        small.load(exclude_templates="*")


def full_sky(small, values):
    sky = np.full(len(small.counts), np.nan)
    sky[small.observed] = values
    return sky


def test_regressis_weights(small, weights, tmp_path):
    state = {"map": nested(full_sky(small, weights)), "nside": np.int64(NSIDE), "regions": ["North"]}
    state |= {"mask_region": {"North": small.observed}, "mean_density_region": {"North": np.float64(3)}}
    np.save(tmp_path / "w.npy", state | {"fracarea": np.ones(len(small.counts))})
    found = ds.load(None, list(small.templates.values()), weights=tmp_path / "w.npy", ordering="ring").weight_map
    np.testing.assert_allclose(found.values, weights)
    with pytest.raises(ds.InputError, match="Leave out `kind=selection`"):
        ds.load(None, small.templates, weights=tmp_path / "w.npy", ordering="ring", kind="selection")


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_that_holds_code_is_refused_without_being_run(small, tmp_path):
    np.save(tmp_path / "w.npy", {"map": small.selection, "nside": NSIDE, "regions": [RunsCode(tmp_path / "ran")]})
    with pytest.raises(ds.InputError, match=r"refused without being run.*mkdir"):
        ds.load(None, small.templates_path, weights=tmp_path / "w.npy")
    np.savez(tmp_path / "w.npz", weight=np.array([RunsCode(tmp_path / "ran")]))
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(RunsCode(tmp_path / "ran")))
    for name in ("w.npz", "w.pkl"):
        with pytest.raises(ds.InputError, match=name):
            ds.load(None, small.templates_path, weights=tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, values: np.save(file, {"map": values, "nside": 32})])
def test_a_truncated_numpy_file_is_refused(small, tmp_path, save):
    with (path := tmp_path / "cut").open("wb") as file:
        save(file, small.counts)
        file.truncate(5000)
    with pytest.raises(ds.InputError, match="truncated"):
        ds.load(path, small.templates_path, ordering="ring")


def test_sysnet_output_holds_predicted_counts(small, weights, tmp_path):
    order = np.random.default_rng(1).permutation(len(weights))
    predicted = 14 / weights
    predicted[0] = 1
    table = np.zeros(len(order), [("hpix", "i8"), ("weight", "f8", 2)])
    table["hpix"], table["weight"] = np.flatnonzero(small.observed)[order], predicted[order, None] * [0.9, 1.1]
    fitsio.write(path := tmp_path / "out.fits", table)

    def read(path, **options):
        return ds.load(None, small.templates_path, weights=path, nside=NSIDE, ordering="ring", **options).weight_map

    assert np.ptp(read(path).values / np.clip(1 / predicted / np.mean(1 / predicted), 0.5, 2)) < 1e-12
    assert np.ptp(read(path, kind="selection").values * predicted) < 1e-9
    with pytest.raises(ds.InputError, match="Leave out `kind=weight`"):
        read(path, kind="weight")
    fitsio.write(tmp_path / "one.fits", {"hpix": table["hpix"], "weight": table["weight"][:, 0]})
    with pytest.raises(ds.InputError, match="`kind=weight`"):
        read(tmp_path / "one.fits")


@pytest.mark.parametrize("nside", [4096, 32768])
def test_a_fine_partial_map_is_never_expanded(tmp_path, nside):
    rng, coarse, children = np.random.default_rng(2), np.arange(256), (nside // 1024) ** 2
    pixels = np.flatnonzero(rng.random(256 * children) < 0.8)
    values = pixels // children + rng.random(len(pixels))
    for name, content in {"depth": values, "mask": np.ones(len(pixels), bool)}.items():
        sky = healsparse.HealSparseMap.make_empty(64, nside, content.dtype)
        sky.update_values_pix(pixels, content)
        sky.write(str(tmp_path / f"{name}.hsp"))
    fitsio.write(
        tmp_path / "c.fits", {"HPIX": coarse, "COUNTS": rng.poisson(50, 256)}, header={"NSIDE": 1024, "NEST": 1}
    )
    tracemalloc.start()
    footprint = ds.load(tmp_path / "c.fits", tmp_path / "depth.hsp", mask=tmp_path / "mask.hsp").footprint
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 4096**2 / 4
    rows, observed = hp.ring2nest(1024, footprint.geometry.pixels), np.bincount(pixels // children)
    np.testing.assert_allclose(footprint.coverage, observed[rows] / children)
    np.testing.assert_allclose(footprint.templates[:, 0], (np.bincount(pixels // children, values) / observed)[rows])


@pytest.mark.parametrize(("frame", "nside"), [("C", NSIDE), ("E", 8 * NSIDE)])
def test_templates_in_another_frame_are_rotated(small, tmp_path, frame, nside):
    to_galactic = hp.Rotator(coord=[frame, "G"])
    x, _, z = to_galactic(np.array(hp.pix2vec(nside, np.arange(12 * nside**2))))
    path = write_healpix(tmp_path / "t.fits", {"X": x, "Z": z}, coord=frame)
    inputs = ds.load(small.counts_path, path)
    expected = inputs.footprint.geometry.positions[:, [0, 2]]
    np.testing.assert_allclose(inputs.footprint.templates, expected, atol=0.3 * hp.nside2resol(NSIDE))
    assert "rotated to Galactic" in " ".join(inputs.notes)


def test_frames_that_cannot_be_settled_are_refused(small, tmp_path):
    equatorial = write_healpix(tmp_path / "t.fits", {"A": 1 + small.templates["DUST"] / 9}, coord="C")
    silent = write_healpix(tmp_path / "s.fits", {"B": small.templates["STARS"]})
    with pytest.raises(ds.InputError, match=r"s\.fits states none.*`file_frame"):
        ds.load(small.counts_path, [equatorial, silent])
    settled = ds.load(small.counts_path, [equatorial, silent], file_frame={"s.fits": "galactic"})
    np.testing.assert_array_equal(settled.footprint.templates[:, 0], small.templates["STARS"][small.observed])
    for role in ("mask", "weights"):
        with pytest.raises(ds.InputError, match="different frames"):
            small.load(**{role: equatorial})
    with pytest.raises(ds.InputError, match="states C, and `file_frame` says G"):
        ds.load(small.counts_path, equatorial, file_frame={"t.fits": "G"})
    with pytest.raises(ds.InputError, match=r"`file_frame` names typo\.fits"):
        small.load(file_frame={"typo.fits": "G"})


def test_counts_that_left_out_their_empty_pixels(small):
    counts = np.where(small.observed, np.random.default_rng(3).poisson(1.5, len(small.counts)), np.nan)
    listed = np.where(counts > 0, counts, np.nan)
    with pytest.raises(ds.InputError, match="`missing=empty`"):
        ds.load(listed, small.templates, ordering="ring")
    survey = ds.load(listed, small.templates, ordering="ring", mask=small.observed, missing="empty").survey
    np.testing.assert_array_equal(survey.counts, counts[small.observed])


def test_a_density_is_not_divided_by_the_coverage_twice(small):
    coverage = np.random.default_rng(4).uniform(0.3, 1.03, len(small.counts))
    data = {"NBAR": small.counts / 200, "FRACAREA": coverage}
    with pytest.raises(ds.InputError, match="`data_kind=density`"):
        ds.load(data, small.templates, ordering="ring")
    contrast = ds.load(data, small.templates, ordering="ring", data_kind="density").survey.values
    assert np.ptp((1 + contrast) / small.counts[small.observed]) < 1e-12


def test_too_many_template_files_are_refused_before_any_is_read(small, tmp_path):
    for number in range(501):
        (tmp_path / f"{number}.fits").touch()
    with pytest.raises(ds.InputError, match="the limit is 500"):
        ds.load(small.counts_path, tmp_path)


def test_flat_numpy_images(tmp_path):
    rng = np.random.default_rng(5)
    image, cube = rng.normal(size=(48, 48)), rng.normal(size=(2, 48, 48))
    np.save(tmp_path / "d.npy", image)
    np.savez(tmp_path / "t.npz", stack=cube, other=cube[0] ** 2)
    inputs = ds.load(tmp_path / "d.npy", tmp_path / "t.npz")
    np.testing.assert_array_equal(inputs.survey.values, image.ravel())
    assert inputs.footprint.template_names == ("STACK_1", "STACK_2", "OTHER")


def test_a_selection_declared_as_a_weight_is_refused_by_the_data(small):
    for values, right, wrong in [
        (small.selection, "selection", "weight"),
        (1 / small.selection, "weight", "selection"),
    ]:
        with pytest.raises(ds.InputError, match=f"pass `kind={right}`"):
            small.load(weights=values, kind=wrong, ordering="ring")
        found = small.load(weights=values, kind=right, ordering="ring").weight_map
        assert np.ptp(found.values * small.selection[small.observed]) < 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_faint_clustering_gives_away_a_wrong_ordering_of_noisy_counts(small, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(50 * np.exp(0.1 * smooth_sky(rng, 2 * NSIDE, slope=1.0)))
    for values, right, wrong in [(counts, "ring", "nested"), (nested(counts), "nested", "ring")]:
        with pytest.raises(ds.InputError, match=f"`ordering={right}`"):
            ds.load(values, small.templates_path, ordering=wrong)
        np.testing.assert_array_equal(ds.load(values, small.templates_path, ordering=right).survey.counts, counts)


def test_maps_past_the_nside_limits_are_refused_from_their_headers(small, tmp_path):
    """The files are holes on disk: reading either would take gigabytes."""
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.uint8, (12 * 16384**2,))
    with pytest.raises(ds.InputError, match="Nside 8192, the limit"):
        ds.load(tmp_path / "big.npy", small.templates_path, ordering="ring")
    header = fits.BinTableHDU.from_columns([fits.Column("COUNTS", "1024E")]).header
    header.update(NSIDE=4096, ORDERING="RING", NAXIS2=12 * 4096**2 // 1024)
    with (tmp_path / "big.fits").open("w") as file:
        file.write(fits.PrimaryHDU().header.tostring() + header.tostring())
        file.truncate(2880 * (3 + 4 * 12 * 4096**2 // 2880))
    with pytest.raises(ds.InputError, match=r"big\.fits.*2048 at most.*`nside`"):
        ds.load(tmp_path / "big.fits", small.templates_path)


@pytest.mark.parametrize("name", ["z[0.4].fits", "counts(1).fits", "counts.fits+1", "$HOME.fits"])
def test_file_names_are_not_instructions_to_cfitsio(small, weights, tmp_path, name):
    (folder := tmp_path / "run[1] (old)").mkdir()
    (folder / name).write_bytes(small.counts_path.read_bytes())
    templates = sparse(tmp_path / "t.hsp", small.templates).rename(folder / "t[a].hsp")
    ds.correct(ds.load(folder / name, templates)).write(folder / f"w{name}")
    np.testing.assert_allclose(small.load(weights=folder / f"w{name}").weight_map.values, weights, rtol=1e-6)
