"""Reading sections, images and gene links."""

import gzip
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from stratascope.api import InputError, SectionOptions
from stratascope.data.spots import Measured
from stratascope.histology.slides import Slide
from stratascope.readers import genesets, limits, section_import
from stratascope.simulate.sections import simulate_sections

PINK = (230, 150, 200)


@pytest.fixture
def sheet(tmp_path):
    return simulate_sections(tmp_path / "files", measured=1, unmeasured=0, side=6)[0]


def test_the_older_st_format(study, shared_data):
    folder = shared_data / "sections" / "her2st"
    study.import_sections("c", folder / "patient-c.csv")
    cohort = study.workspace.sections("c")
    totals = np.concatenate([cohort.counts(section)[0].sum(axis=1) for section in range(5)])
    assert (len(cohort.spots), (totals == 0).sum()) == (918, 8)
    expected = pd.read_csv(folder / "C2.tsv.gz", sep="\t", index_col=0).loc["25x13"]
    assert cohort.spots.iloc[0][["spot_id", "x", "y"]].tolist() == ["25x13", 6930.58, 3510.24]
    logged = Measured.of([cohort.counts(0)]).values(["ERBB2"])[0, 0]
    assert logged == pytest.approx(np.log1p(1e4 * expected["ERBB2"] / expected.sum()))


@pytest.mark.parametrize(
    ("folder", "spots", "is_raw"),
    [
        ("breast-s1", 3798, False),
        ("dlpfc-151673", 3639, True),
        ("cytassist-mouse", 2898, True),
        ("layouts/scanpy_1.0.0", None, True),
        ("layouts/sfe_v2/sample01", 12, True),
        ("layouts/visiumio_hd", 10, True),
    ],
)
def test_space_ranger_folders(study, shared_data, folder, spots, is_raw):
    top = shared_data / "sections" / folder
    study.import_sections("c", top)
    cohort = study.workspace.sections("c")
    section, file = cohort.sections.iloc[0], next(top.rglob("tissue_positions*"))
    table = (
        pd.read_parquet(file)
        if file.suffix == ".parquet"
        else pd.read_csv(file, header=None if "list" in file.name else 0)
    )
    on_tissue, scales = table[table.iloc[:, 1] == 1], json.loads(file.with_name("scalefactors_json.json").read_text())
    scale = scales[
        "tissue_hires_scalef" if file.with_name("tissue_hires_image.png").exists() else "tissue_lowres_scalef"
    ]
    assert cohort.spots[["x", "y"]].to_numpy() == pytest.approx(on_tissue.iloc[:, [5, 4]].to_numpy(float) * scale)
    assert (section["spots"], section["is_raw"]) == (spots or len(on_tissue), is_raw)
    diameter = scales["spot_diameter_fullres"] * scale * section["microns_per_pixel"]
    assert diameter == pytest.approx(2 if "hd" in folder else 65, rel=0.16)
    with pytest.raises(InputError, match="too coarse to show cells"):
        study.train_expression("c")


def test_normalised_data_is_not_normalised_again(study, shared_data):
    study.import_sections("c", shared_data / "sections" / "breast-s1")
    cohort = study.workspace.sections("c")
    expected = pd.read_csv(shared_data / "sections/breast-s1/visium_expr.csv", index_col=0).loc[
        "ESR1", cohort.spots["spot_id"]
    ]
    assert Measured.of([cohort.counts(0)]).values(["ESR1"])[:, 0] == pytest.approx(expected.to_numpy())


def test_h5ad_with_quality_control_and_pooled_bins(study, tmp_path, monkeypatch):
    counts = np.array([[5, 1, 1], [1, 1, 9], [0, 0, 0], [3, 3, 0]], np.float32)
    library = {
        "images": {"hires": np.ones((40, 40, 3))},
        "scalefactors": {"tissue_hires_scalef": 0.5, "microns_per_pixel": 2.0},
    }
    xy = np.array([[2, 4], [10, 20], [60, 70], [70, 70]])
    data = anndata.AnnData(
        counts, var=pd.DataFrame(index=["A", "B", "MT-CO1"]), obsm={"spatial": xy}, uns={"spatial": {"s": library}}
    )
    data.write_h5ad(tmp_path / "s.h5ad")
    study.import_sections("c", tmp_path / "s.h5ad")
    assert study.table("c", "spots")[["x", "passed"]].to_numpy().tolist() == [
        [1, True],
        [5, False],
        [30, False],
        [35, True],
    ]
    monkeypatch.setattr(section_import, "MAX_UNPOOLED_SPOTS", 3)
    study.import_sections("pooled", tmp_path / "s.h5ad")
    assert study.workspace.sections("pooled").counts(0)[0].toarray().tolist() == [[6, 2, 10], [3, 3, 0]]


def test_a_tiled_slide_gets_a_grid_over_its_tissue_alone(study, tmp_path):
    pixels = np.full((1000, 2000, 3), 245, np.uint8)
    pixels[200:800, :1000] = PINK
    description = "Aperio Image Library\n2000x1000|MPP = 0.5"
    tifffile.imwrite(tmp_path / "slide.svs", pixels, tile=(256, 256), description=description, metadata=None)
    study.import_sections("c", tmp_path / "slide.svs")
    spots = study.table("c", "spots")
    assert set(zip(spots["x"], spots["y"], strict=True)) == {
        (x, y) for x in range(100, 1000, 200) for y in (300, 500, 700)
    }
    crop = Slide(tmp_path / "slide.svs").crop(np.array([0, 500]), 100, 10)
    assert [crop[5, 1].tolist(), crop[5, 8].tolist()] == [[255] * 3, list(PINK)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": "gone.jpg"}, "no file or folder 'gone.jpg'"),
        ({"image": "sheet.csv"}, "Cannot read the image"),
        ({"microns_per_pixel": None}, "does not say its scale"),
        ({"microns_per_pixel": "fine"}, "'fine', which is not a positive number"),
        ({"spots": None}, "need a file of spots"),
        ({"counts": "S0-01-spots.tsv"}, "match none of the positions"),
        ({"image": "../secret.png"}, "lies outside"),
    ],
)
def test_a_bad_sheet_is_refused_and_leaves_nothing(study, sheet, change, cause):
    Image.new("RGB", (9, 9)).save(sheet.parents[1] / "secret.png")
    good = pd.read_csv(sheet)
    pd.concat([good, good.assign(section="second", **change)]).to_csv(sheet, index=False)
    with pytest.raises(InputError, match=cause):
        study.import_sections("c", sheet, SectionOptions(within=[str(sheet.parent)]))
    assert not [path for path in study.workspace.folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_sheet_as_a_spreadsheet_saves_it(study, sheet):
    table = (
        pd.read_csv(sheet)
        .assign(section="007", microns_per_pixel=1.5)
        .rename(columns=lambda name: name.replace("_", " ").title())
    )
    sheet.write_text("My sections\n\n" + table.to_csv(sep=";", decimal=",", index=False), "utf-16")
    assert (
        study.import_sections("c", sheet)[0]
        == "007: 36 spots; 36 pass quality control; 60 genes, raw counts; 1.5 µm a pixel."
    )


def test_an_image_goes_with_the_last_cohort_that_uses_it(study, sheet):
    for name in "ab":
        study.import_sections(name, sheet)
    for name, left in (("a", 1), ("b", 0)):
        study.workspace.delete_cohort(name)
        assert len(list(study.workspace.folder.glob("images/*"))) == left


def test_a_file_of_no_spots_is_refused(study, sheet):
    sheet.with_name("S0-01-spots.tsv").write_text("x\ty\tpixel_x\tpixel_y\n")
    with pytest.raises(InputError, match="no spots below its header"):
        study.import_sections("none", sheet)


def test_a_table_of_counts_may_have_a_whole_genome_but_is_bounded(study, sheet, monkeypatch):
    counts = pd.read_csv(file := sheet.with_name("S0-01-counts.tsv"), sep="\t", index_col=0)
    pd.DataFrame(1, counts.index, range(36_601)).add_prefix("G").to_csv(file, sep="\t")
    study.import_sections("wide", sheet)
    assert study.workspace.sections("wide").counts(0)[0].sum() == 36 * 36_601
    monkeypatch.setattr(limits, "MAX_COUNTS", 10**6)
    with pytest.raises(InputError, match="more than 1,000,000 values"):
        study.import_sections("over", sheet)


def test_string_is_downloaded_and_read_by_symbol(tmp_path, monkeypatch):
    files = {
        "links": "protein1 protein2 combined_score\n9606.ENSP1 9606.ENSP2 765\n",
        "info": "#string_protein_id\tpreferred_name\tprotein_size\n9606.ENSP1\tARF5\t180\n9606.ENSP2\tAcap1\t740\n",
    }
    for kind, text in files.items():
        (tmp_path / f"9606.protein.{kind}.txt.gz").write_bytes(gzip.compress(text.encode()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            genesets, "STRING_DOWNLOAD", f"http://127.0.0.1:{server.server_port}/9606.protein.{{0}}.txt.gz"
        )
        links = genesets.download_string(tmp_path / "kept")
        server.shutdown()
    assert genesets.read_string(links).to_numpy().tolist() == [["ARF5", "ACAP1", 765]]


@pytest.mark.parametrize("kind", ["links.detailed", "physical.links"])
def test_strings_other_downloads_share_its_file_of_names(tmp_path, kind):
    links = tmp_path / f"9606.protein.{kind}.v12.0.txt"
    links.write_text("protein1 protein2 coexpression combined_score\n9606.ENSP1 9606.ENSP2 12 765\n")
    with pytest.raises(InputError, match=r"protein\.info file beside it"):
        genesets.read_string(links)
    names = "#string_protein_id\tpreferred_name\n9606.ENSP1\tARF5\n9606.ENSP2\tNA\n"
    (tmp_path / "9606.protein.info.v12.0.txt.gz").write_bytes(gzip.compress(names.encode()))
    assert genesets.read_string(links).to_numpy().tolist() == [["ARF5", "NA", 765]]
