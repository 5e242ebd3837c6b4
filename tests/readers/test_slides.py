"""Images of every layout, against the arrays that they were written from, and sections that were misread."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from stratascope.api import InputError, SectionOptions
from stratascope.histology.slides import Slide
from stratascope.histology.stacks import as_slide
from stratascope.store.underlays import underlay_of

INPUTS = Path(__file__).parents[1] / "inputs"
RGB = np.random.default_rng(0).integers(256, size=(70, 320, 3), dtype=np.uint8).repeat(10, axis=0).repeat(10, axis=1)
PLANAR, NAMES = np.moveaxis(RGB, 2, 0), ["DAPI", "CD3", "Pan-CK", "CD8"]
STACK = np.stack([1000 * (RGB[..., n % 3] > 60 * n + 30).astype(np.uint16) + 50 for n in range(4)])


def write_ome(path):
    size = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm"}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(RGB, subifds=1, tile=(256, 256), photometric="rgb", metadata=size)
        writer.write(RGB[::2, ::2], subfiletype=1, tile=(256, 256), photometric="rgb")


def write_qptiff(path):
    with tifffile.TiffWriter(path) as writer:
        for plane, name in zip(STACK, NAMES, strict=True):
            text = f"<PerkinElmer-QPI-ImageDescription><Name>Opal</Name><Biomarker>{name}</Biomarker>"
            scale = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "software": "PerkinElmer-QPI"}
            text += "</PerkinElmer-QPI-ImageDescription>"
            writer.write(plane, tile=(256, 256), description=text, metadata=None, **scale)
        writer.write(RGB[::20, ::20], photometric="rgb", metadata=None)


def whole(slide):
    return np.asarray(slide.window(np.zeros(2), np.array(slide.size), slide.size))


COLOUR = {
    "a.ome.tif": write_ome,
    "strips.btf": lambda path: tifffile.imwrite(path, RGB, bigtiff=True, rowsperstrip=600, compression="lzw"),
    "planar.tif": lambda path: tifffile.imwrite(path, PLANAR, photometric="rgb", planarconfig="separate"),
    "deep.tif": lambda path: tifffile.imwrite(path, RGB.astype(np.uint16) * 257, photometric="rgb"),
    "float.tif": lambda path: tifffile.imwrite(path, RGB.astype(np.float32) / 255, photometric="rgb"),
    "channels.ome.tif": lambda path: tifffile.imwrite(path, PLANAR, photometric="minisblack", metadata={"axes": "CYX"}),
}


@pytest.mark.parametrize("name", COLOUR)
def test_colours_come_through_at_every_level(tmp_path, name):
    COLOUR[name](tmp_path / name)
    slide = as_slide(tmp_path / name, [], tmp_path / "kept")
    assert np.array_equal(whole(slide), RGB)
    small = np.asarray(slide.window(np.zeros(2), np.array([3200, 700]), (800, 175)), float)
    assert np.abs(small - RGB.reshape(175, 4, 800, 4, 3).mean(axis=(1, 3))).max() <= 1
    assert slide.microns_per_pixel == (pytest.approx(0.25) if name == "a.ome.tif" else None)


STACKS = {
    "a.ome.tiff": lambda path: tifffile.imwrite(
        path, STACK, metadata={"axes": "CYX", "Channel": {"Name": NAMES}}, photometric="minisblack"
    ),
    "a.qptiff": write_qptiff,
}


@pytest.mark.parametrize("name", STACKS)
def test_up_to_three_channels_are_picked(tmp_path, name):
    STACKS[name](tmp_path / name)
    for wanted in ([], ["CD4"], NAMES):
        with pytest.raises(InputError, match=r"'DAPI', 'CD3', 'Pan-CK', 'CD8'.*--channels"):
            as_slide(tmp_path / name, wanted, tmp_path / "kept")
    slide = as_slide(tmp_path / name, ["panck", "1"], tmp_path / "kept")
    assert np.array_equal(whole(slide), 255 * np.dstack([STACK[2] > 50, STACK[0] > 50, 0 * STACK[0]]))
    assert slide.microns_per_pixel == (pytest.approx(0.5) if name == "a.qptiff" else None)


def test_sections_and_cells_take_the_same_images(study, tmp_path):
    write_ome(path := tmp_path / "s1.ome.tif")
    assert "0.25 µm a pixel" in study.import_sections("sections", path)[0]
    assert study.table("sections", "sections")["section_id"].tolist() == ["s1"]
    study.import_cohort("cells", pd.DataFrame({"image": "s1", "x": [5, 3000], "y": [9, 600], "CD3": [1.5, 2]}))
    study.add_images("cells", path)
    assert np.array_equal(whole(Slide(underlay_of(study.workspace.cohort("cells"), 0).path)), RGB)


def test_a_damaged_image_is_named(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"no image")
    with pytest.raises(InputError, match=r"Cannot read the image 'a\.tif'"):
        as_slide(tmp_path / "a.tif", [], tmp_path / "kept")


@pytest.mark.parametrize("name", ["s", "same.h5ad", "ensembl.h5ad", "raw.h5ad"])
def test_a_section_as_h5ad_equals_its_folder(study, name):
    note = study.import_sections("c", INPUTS / "section-as-h5ad" / name)[0]
    assert "18 spots; 9 pass quality control; 3 genes, raw counts" in note
    assert "7.27 µm a pixel" in note
    assert list(study.workspace.sections("c").counts(0)[1]) == ["MT-CO1", "EPCAM", "CD3E"]


def test_a_stated_scale_comes_before_a_guess_from_the_spots(study):
    note = study.import_sections("c", INPUTS / "section-wide-spots/st.h5ad", SectionOptions(microns_per_pixel=1))[0]
    assert note.endswith(" 1 µm a pixel.")


def test_a_spot_without_a_position_is_left_out(study):
    notes = study.import_sections("c", sorted((INPUTS / "section-missing-position").iterdir()))
    assert "left out 1 spot with no position" in " ".join(notes)
    assert study.table("c", "spots")[["x", "y"]].count().tolist() == [199, 199]


@pytest.mark.parametrize("name", ["tissue_positions_list.csv", "tissue_positions.csv"])
@pytest.mark.parametrize("first_line", [0, 1])
def test_positions_with_or_without_a_header(study, tmp_path, name, first_line):
    folder = shutil.copytree(INPUTS / "positions-with-header/s1", tmp_path / "s1")
    lines = (given := folder / "spatial/tissue_positions_list.csv").read_text().splitlines(keepends=True)
    given.unlink()
    given.with_name(name).write_text("".join(lines[first_line:]))
    assert "6 spots" in study.import_sections("c", folder)[0]
