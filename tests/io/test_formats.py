"""HDF5, Parquet and text give what FITS gives, and any other format is refused by name."""

import bz2
import gzip
import pickle

import fitsio
import h5py
import hdf5plugin
import healpy as hp
import healsparse
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from support import NSIDE, write_healpix

import darksignal_cli as ds
from darksignal_cli.io.formats import rows, text

RA, DEC = hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)


def scatter(rng, count):
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(0.2, 0.9, count)))
    return {"RA": ra, "DEC": dec, "PHOTSYS": np.where(dec > 32.375, "N", "S"), "Z": rng.uniform(0.4, 0.8, count)}


def write_desi_hdf5(path, table):
    with h5py.File(path, "w") as file:
        for name, values in table.items():
            stored = values.astype("S") if values.dtype.kind == "U" else values
            file.create_dataset(f"LSS/{name}", data=stored, compression=hdf5plugin.Blosc(cname="zstd"))
    return path


def desi_hdf5(folder, table):
    return write_desi_hdf5(folder / "g.dat.h5", table)


def astropy_hdf5_in_radians(folder, table):
    angles = {name: np.radians(table[name]) for name in ("RA", "DEC")}
    stored = Table(table | angles, units=dict.fromkeys(angles, "rad"))
    stored.write(folder / "g.hdf5", path="a/b", serialize_meta=True)
    return folder / "g.hdf5"


def hats_collection(folder, table):
    """With the thumbnail and the margin, which repeat rows."""
    stored = pa.table(table).rename_columns(["alpha", "delta", "photsys", "z"])
    tiles = hp.ang2pix(1, table["RA"], table["DEC"], lonlat=True, nest=True)
    for part in ("main", "margin"):
        (leaf := folder / f"g/{part}/dataset/Norder=0/Dir=0").mkdir(parents=True)
        for tile in np.unique(tiles):
            pq.write_table(stored.filter(tiles == tile), leaf / f"Npix={tile}.parquet")
    pq.write_table(stored[:500], folder / "g/main/dataset/data_thumbnail.parquet")
    (folder / "g/main/properties").write_text("#HATS catalog\nhats_col_ra=alpha\nhats_col_dec=delta\n")
    (folder / "g/collection.properties").write_text("hats_primary_table_url=main\nall_margins=margin\n")
    return folder / "g"


def hive_folder(folder, table):
    pq.write_to_dataset(pa.table(table), folder / "g", partition_cols=["PHOTSYS"])
    return folder / "g"


def aligned_text(folder, table):
    Table(table).write(folder / "g.cat", format="ascii.fixed_width_two_line")
    return folder / "g.cat"


def packed_text_with_comments(folder, table):
    lines = [f"  {ra:22.16f}\t {dec:.16f}  {region} {z}" for ra, dec, region, z in zip(*table.values(), strict=True)]
    lines = ["#   RA(deg)    DEC(deg)  PHOTSYS Z", *lines[:9], "# 10 40 N 0.5", "", *lines[9:]]
    (folder / "g.txt.bz2").write_bytes(bz2.compress("\r\n".join(lines).encode(), 1))
    return folder / "g.txt.bz2"


def euclid_fits(folder, table):
    fitsio.write(
        folder / "g.fits", dict(zip(["RIGHT_ASCENSION", "DECLINATION", "PHOTSYS", "Z"], table.values(), strict=True))
    )
    return folder / "g.fits"


def two_files(folder, table):
    for name, half in (("NGC", slice(0, 3000)), ("SGC", slice(3000, None))):
        fitsio.write(folder / f"{name}.fits", {key: values[half] for key, values in table.items()})
    return f"{folder}/SGC.fits,{folder}/NGC.fits"


@pytest.mark.parametrize(
    "save",
    [
        desi_hdf5,
        astropy_hdf5_in_radians,
        hats_collection,
        hive_folder,
        aligned_text,
        packed_text_with_comments,
        euclid_fits,
        two_files,
    ],
)
def test_a_catalogue_in_any_format_gives_healpys_counts(small, tmp_path, monkeypatch, save):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 1999)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50_001)
    table = scatter(np.random.default_rng(0), 8000)
    inside = (DEC > 13) & (DEC < 63)
    templates = write_healpix(tmp_path / "t.fits", small.templates | {"FRACAREA": 1.0 * inside}, coord="C")
    inputs = ds.load(save(tmp_path, table), templates, zbins=[0.4, 0.7], regions="photsys")
    pixels = hp.ang2pix(NSIDE, table["RA"], table["DEC"], lonlat=True)
    np.testing.assert_array_equal(inputs.survey.counts, np.bincount(pixels, table["Z"] < 0.7, len(DEC))[inside])
    assert np.mean(DEC[inside][inputs.regions["N"]] > 32) > 0.95


def txpipe(path, small):
    with h5py.File(path, "w") as file:
        file["provenance/edges"] = np.arange(5.0)
        for name, values in {"ngal_0": small.counts, **small.templates}.items():
            group = file.create_group(f"maps/{name.lower()}")
            group.attrs.update(nside=NSIDE, nest=False, pixelization="healpix")
            pixels = np.flatnonzero(np.isfinite(values))
            if name != "STARS":
                group["pixel"], group["value"] = pixels, values[pixels]
    stars = healsparse.HealSparseMap(healpix_map=small.templates["STARS"], nside_coverage=4, nest=False)
    stars.write(str(path), format="hdf5", hdf5_group="maps/stars/healsparse")


def hdf5_arrays(path, small):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.attrs["ORDERING"] = np.bytes_("NESTED")
        for name, values in {"ngal_0": small.counts, **small.templates}.items():
            file[name] = hp.reorder(np.nan_to_num(values, nan=-5), r2n=True)
        file["ngal_0"].attrs["_FillValue"] = -5


def parquet(path, small):
    table = {"hpix": np.arange(len(DEC)), "ngal_0": pa.array(small.counts, from_pandas=True).cast("int32")}
    pq.write_table(pa.table(table | small.templates, metadata={"nside": str(NSIDE), "ordering": "RING"}), path)


def ecsv(path, small):
    table = {"pixel": np.arange(len(DEC)), "ngal_0": small.counts, **small.templates}
    Table(table, meta={"nside": NSIDE, "ordering": "RING"}).write(path, format="ascii.ecsv")


@pytest.mark.parametrize("save", [txpipe, hdf5_arrays, parquet, ecsv])
def test_maps_in_any_format(small, tmp_path, save):
    save(path := tmp_path / "maps", small)
    inputs = ds.load(path, path, column="ngal_0")
    np.testing.assert_array_equal(inputs.survey.counts, small.counts[small.observed])
    found = dict(zip(inputs.footprint.template_names, inputs.footprint.templates.T, strict=True))
    np.testing.assert_equal(found, {name: values[small.observed] for name, values in small.templates.items()})


def test_one_of_several_tables_is_chosen_by_name(cli, tmp_path):
    with h5py.File(tmp_path / "lens.hdf5", "w") as file:
        for count, group in [(300, "bin_1"), (500, "bin_10")]:
            table = scatter(np.random.default_rng(count), count)
            file[f"lens/{group}/ra"], file[f"lens/{group}/dec"] = table["RA"], table["DEC"]
    assert (
        "(lens/bin_1, lens/bin_10), and one is expected. Choose it with --file-table" in cli("inspect", "lens.hdf5").err
    )
    assert (
        " 300 objects" in cli("inspect", "lens.hdf5", "--file-table", "lens.hdf5=bin_1", "--json", "-").json["layout"]
    )


def test_hdf5_columns_of_different_lengths_are_no_table(small, tmp_path):
    path = write_desi_hdf5(tmp_path / "g.h5", {"RA": np.ones(90), "DEC": np.ones(91)})
    with pytest.raises(ds.InputError, match="DEC: 91; RA: 90"):
        ds.load(path, small.templates_path)


OTHER_FILES = {
    "Feather": lambda path: pyarrow.feather.write_feather(pa.table({"RA": [1.0]}), path),
    "pickle": lambda path: path.write_bytes(pickle.dumps([1])),
    "VOTable": lambda path: Table({"RA": [1.0]}).write(path, format="votable"),
    "UTF-16": lambda path: path.write_text("RA,DEC\n1,2\n", encoding="utf-16"),
    "ROOT": lambda path: path.write_bytes(b"root\0\0\xf3\xc4"),
    "compressed HDF5": lambda path: path.write_bytes(gzip.compress(b"\x89HDF\r\n\x1a\n")),
    "valid HDF5": lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n\0\0"),
    "is binary": lambda path: np.arange(99.0).tofile(path),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_any_other_file_is_refused_by_its_format(small, tmp_path, name):
    OTHER_FILES[name](path := tmp_path / "file.dat")
    for data, templates in [(path, small.templates_path), (small.counts_path, path)]:
        with pytest.raises(ds.InputError, match=rf"file\.dat .*{name}"):
            ds.load(data, templates)


def test_a_desi_sample_in_hdf5_is_corrected_and_audited_as_in_fits(cli, small, tmp_path):
    rng = np.random.default_rng(1)
    columns = {"EBV": 0.05 + 0.01 * small.templates["DUST"], "GALDEPTH_R": 500 + 50 * small.templates["STARS"]}
    for region, inside in {"N": DEC > 31, "S": DEC < 34}.items():
        table = {name: hp.reorder(inside * values, r2n=True) for name, values in columns.items()}
        fitsio.write(tmp_path / f"QSO_mapprops_healpix_nested_nside32_{region}.fits", table, extname="PIXWEIGHT")
    galaxies, randoms = scatter(rng, 100_000), scatter(rng, 100_000)
    selection = small.selection[hp.ang2pix(NSIDE, galaxies["RA"], galaxies["DEC"], lonlat=True)]
    galaxies |= {"WEIGHT_SYS": 1 / selection, "WEIGHT": 1 / selection}
    seen = rng.random(len(selection)) < selection / 1.4
    for name, table in {"g": {key: values[seen] for key, values in galaxies.items()}, "r": randoms}.items():
        fitsio.write(tmp_path / f"{name}.fits", table)
        write_desi_hdf5(tmp_path / f"{name}.h5", table)
    found = {}
    for suffix in ("fits", "h5"):
        common = f"--randoms r.{suffix} --templates QSO_* --regions PHOTSYS --zbins 0.4,0.6,0.8 --nside 16 --jobs 1"
        assert cli(*f"correct g.{suffix} {common} --method linear --out {suffix}.fits".split()).status == 0
        audit = cli(*f"audit g.{suffix} --data g.{suffix} {common} --mocks 4 --json -".split())
        assert len(audit.json["parts"]) == 4
        weights = [fitsio.read(path)["WEIGHT"] for path in sorted(tmp_path.glob(f"{suffix}.z*.fits"))]
        found[suffix] = audit.status, numbers_in(audit.json["parts"]), weights
    np.testing.assert_equal(found["h5"], found["fits"])
    assert len(found["h5"][1]) > 100 and len(found["h5"][2]) == 2


def numbers_in(content):
    if isinstance(content, dict | list):
        return [x for each in (content.values() if isinstance(content, dict) else content) for x in numbers_in(each)]
    return [content] if isinstance(content, float) else []
