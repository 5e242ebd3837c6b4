"""Tissue sections, measured or H&E alone, checked and written as a cohort of sections."""

import io
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from stratascope.errors import InputError, counted, some
from stratascope.histology.slides import IMAGES, image_name, tissue_grid
from stratascope.histology.stacks import as_slide
from stratascope.readers.counts import (
    Counts,
    Positions,
    read_counts,
    read_h5ad_section,
    read_positions,
    space_ranger_files,
)
from stratascope.readers.options import SectionOptions
from stratascope.readers.tables import read_table
from stratascope.readers.values import columns_like, decimal_mark, to_numbers
from stratascope.store.database import writing
from stratascope.store.sections import Sections, pack_counts
from stratascope.store.workspace import Workspace

MAX_SPOTS = 200_000
MAX_UNPOOLED_SPOTS = 20_000
MIN_GENES = 200
_SAME_SCALE = 0.05
_SHEET = {
    "section": "(section|sample)(id|name)?",
    "patient": "patient(id)?",
    "counts": "counts|expression|folder",
    "spots": "spots|positions",
    "image": "image|slide",
    "image_scale": "imagescale",
    "microns_per_pixel": "micronsperpixel|mpp",
}


@dataclass(frozen=True)
class _Entry:
    section: str
    patient: str | None = None
    counts: Path | None = None
    spots: Path | None = None
    image: Path | None = None
    image_scale: float | None = None  # the image's size over the size that positions refer to
    microns_per_pixel: float | None = None  # of the image


def _sheet_entries(path: Path) -> Iterator[_Entry]:
    table = read_table(path)
    columns = {role: found[0] for role, pattern in _SHEET.items() if (found := columns_like([pattern], table))}
    if "section" not in columns or not {"counts", "image"} & set(columns) or table.empty:
        raise InputError(
            f"The sheet '{path.name}' needs rows with the columns section, and counts or image. It has {some(table)}."
        )
    sheet = table[list(columns.values())].set_axis(list(columns), axis=1)
    numeric = sheet.filter(["image_scale", "microns_per_pixel"])
    for role, texts in numeric.items():
        sheet[role] = to_numbers(texts, decimal_mark(numeric.stack(), None, path.name))
        if len(bad := texts[texts.notna() & ~(sheet[role] > 0)]):
            raise InputError(f"In '{path.name}', {role} holds '{bad.iat[0]}', which is not a positive number.")
    if sheet["section"].isna().any():
        raise InputError(f"A row of '{path.name}' has no section name.")
    for _, row in sheet.iterrows():
        files = {
            role: path.parent / name.replace("\\", "/")
            for role, name in row.dropna().filter(["counts", "spots", "image"]).items()
        }
        yield _Entry(**row.dropna().to_dict() | files)


def _entries(paths: Sequence[Path], within: Sequence[str] | None) -> list[_Entry]:
    """A path is a sheet, or else one section."""
    entries = []
    for path in paths:
        if path.suffix.lower() in IMAGES:
            entries.append(_Entry(image_name(path.name), image=path))
        elif path.is_dir() or path.suffix.lower() == ".h5ad":
            entries.append(
                _Entry(path.resolve().parent.name if path.name == "outs" else path.resolve().stem, counts=path)
            )
        else:
            entries += _sheet_entries(path)
    for file in (file for entry in entries for file in (entry.counts, entry.spots, entry.image) if file):
        if within is not None and not any(file.resolve().is_relative_to(folder) for folder in within):
            raise InputError(f"'{file.name}' lies outside the uploaded files and the folder that the server allows.")
        if not file.exists():
            raise InputError(f"There is no file or folder '{file.name}'. A sheet's paths start from its own folder.")
    names = pd.Index([entry.section for entry in entries])
    if names.has_duplicates or names.empty:
        raise InputError(
            f"Each section needs a name of its own, and {some(names[names.duplicated()]) or 'none'} repeats."
        )
    return entries


def _read(entry: _Entry) -> tuple[Counts | None, Positions | None]:
    counts, spots = entry.counts, entry.spots
    if counts and counts.suffix.lower() == ".h5ad":
        return read_h5ad_section(counts)
    if counts and counts.is_dir() and spots is None:
        counts, spots = space_ranger_files(counts)
    if spots is None:
        if counts:
            raise InputError("Its counts need a file of spots, with their positions.")
        return None, None
    positions = read_positions(spots)
    if positions.xy.index.has_duplicates:
        raise InputError(f"The spot {some(positions.xy.index[positions.xy.index.duplicated()])} is listed twice.")
    return read_counts(counts, positions.xy.index) if counts else None, positions


def _summed(labels: pd.Index) -> tuple[sparse.csr_array, pd.Index]:
    """A matrix that sums rows of one label, and the labels."""
    codes, names = pd.factorize(labels)
    return sparse.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes))))), names


def _on_spots(counts: Counts, xy: pd.DataFrame) -> Counts:
    """A row for each spot, empty where the counts lack it, and a column for each gene name."""
    if counts.spots.has_duplicates or not xy.index.isin(counts.spots).any():
        raise InputError(
            f"The counts' spots ({some(counts.spots, 3)}) repeat, or match none of the positions ({some(xy.index, 3)})."
        )
    if not np.isfinite(counts.values.data).all() or (counts.values.data < 0).any():
        raise InputError(
            "Its counts have missing or negative values. Give raw or log-normalised counts, not scaled ones."
        )
    padded = sparse.vstack([counts.values, sparse.csr_array((1, len(counts.genes)))], format="csr")
    by_name, genes = _summed(counts.genes)
    return Counts((padded[counts.spots.get_indexer(xy.index)] @ by_name.T).astype(np.float32), xy.index, genes)


def _pooled(counts: Counts, xy: pd.DataFrame, side: float) -> tuple[Counts, pd.DataFrame]:
    square = (xy // side).astype(int).astype(str)
    labels = pd.Index(square["x"] + "x" + square["y"])
    by_square, names = _summed(labels)
    return Counts(by_square @ counts.values, names, counts.genes), xy.groupby(labels, sort=False).mean()


def _passes(counts: Counts, is_raw: bool, most_mitochondrial: float) -> np.ndarray:
    """The paper's quality control. A small panel needs a tenth of its genes instead of 200."""
    enough = (counts.values > 0).sum(axis=1) >= min(MIN_GENES, max(1, len(counts.genes) // 10))
    mitochondrial = counts.values @ np.asarray(counts.genes.str.upper().str.startswith("MT-"), np.float32)
    return enough & (mitochondrial <= most_mitochondrial * counts.values.sum(axis=1)) if is_raw else enough


def _section(
    entry: _Entry, options: SectionOptions, scratch: Path
) -> tuple[dict[str, object], pd.DataFrame, Path, str]:
    """Its row of the store, its spots, its image, and a note."""
    counts, positions = _read(entry)
    image, scale = (entry.image, 1.0) if entry.image or not positions else (positions.image, positions.image_scale)
    if image is None:
        raise InputError("It has no H&E image. Name one in a sheet's image column.")
    if isinstance(image, np.ndarray):
        pixels = (image * 255).round() if image.dtype.kind == "f" and image.max() <= 1 else image
        Image.fromarray(pixels.astype(np.uint8)).save(image := scratch / "image.png")
    slide, scale = as_slide(image, options.channels or (), scratch / "slide"), entry.image_scale or scale
    by_spacing, by_diameter = (
        (own and own / scale for own in (positions.microns_per_pixel, positions.rough_microns))
        if positions
        else (None, None)
    )
    said = entry.microns_per_pixel or by_spacing or slide.microns_per_pixel
    microns = said or options.microns_per_pixel or by_diameter
    if not microns:
        raise InputError("Its image does not say its scale. Give microns_per_pixel in a sheet, or --microns-per-pixel.")
    thumbnail, step, notes = slide.thumbnail(), options.spacing / microns, []
    if said and options.microns_per_pixel and abs(said / options.microns_per_pixel - 1) > _SAME_SCALE:
        notes.append("its own files give the scale, so the stated one is not used")
    if positions:
        xy = positions.xy[np.isfinite(positions.xy).all(axis=1)] * scale
        if unplaced := len(positions.xy) - len(xy):
            notes.append(f"left out {counted(unplaced, 'spot')} with no position")
    elif np.prod(slide.size) / step**2 > 10 * MAX_SPOTS:
        raise InputError(f"At {microns:g} µm a pixel, its grid would have over {MAX_SPOTS:,} spots. Check the scale.")
    else:
        xy = pd.DataFrame(
            grid := tissue_grid(thumbnail, slide.size, step),
            [f"{x}x{y}" for x, y in (grid // step).astype(int)],
            ["x", "y"],
        )
    is_raw = counts is not None and not (counts.values.data % 1).any()
    if counts is not None:
        counts = _on_spots(counts, xy)
        if len(xy) > MAX_UNPOOLED_SPOTS and is_raw:
            counts, xy = _pooled(counts, xy, step)
            notes.append(f"bins pooled into squares of {options.spacing:g} µm")
    if not 0 < len(xy) <= MAX_SPOTS:
        raise InputError(f"It has {len(xy):,} spots on tissue, and needs from 1 to {MAX_SPOTS:,}.")
    if outside := (~((xy >= 0) & (xy <= slide.size)).all(axis=1)).sum():
        notes.append(f"{outside:,} lie outside the image, so check image_scale")
    spots = (
        xy.rename_axis("spot_id")
        .reset_index()
        .assign(passed=False if counts is None else _passes(counts, is_raw, options.most_mitochondrial))
    )
    if counts is not None:
        kind = "raw counts" if is_raw else "normalised already"
        notes[:0] = [f"{spots['passed'].sum():,} pass quality control", f"{len(counts.genes):,} genes, {kind}"]
    thumbnail.save(picture := io.BytesIO(), "JPEG", quality=80)
    row = {
        "section_id": entry.section,
        "patient_id": entry.patient or entry.section,
        "spots": len(xy),
        "outside": outside,
    }
    row |= {
        "microns_per_pixel": microns,
        "width": slide.size[0],
        "height": slide.size[1],
        "thumbnail": picture.getvalue(),
    }
    row |= {
        "measured": counts is not None,
        "is_raw": is_raw,
        "counts": pack_counts(counts.values, counts.genes) if counts else b"",
    }
    return (
        row,
        spots,
        slide.path,
        f"{entry.section}: {'; '.join([counted(len(xy), 'spot'), *notes, f'{microns:.3g} µm a pixel'])}.",
    )


def import_sections(
    workspace: Workspace, name: str, paths: Sequence[Path], options: SectionOptions, *, simulated: bool = False
) -> Sections:
    target, entries = workspace.new_cohort_path(name, Sections), _entries(paths, options.within)
    rows, spots, notes, named = [], [], [], dict[object, str]()
    with workspace.adding_images() as keep_image, writing(target, workspace.folder, Sections.TABLES) as writer:
        for number, entry in enumerate(entries):
            try:
                row, own, image, note = _section(entry, options, writer.scratch)
            except InputError as error:
                raise InputError(f"Cannot import the section '{entry.section}'. {error}") from error
            rows.append({"section": number, **row, "image": keep_image(image)})
            tissue = rows[-1]["image"], own[["x", "y"]].sort_values(["x", "y"]).to_numpy().tobytes()
            if (first := named.setdefault(tissue, entry.section)) != entry.section:
                raise InputError(
                    f"The sections '{first}' and '{entry.section}' are copies: they have the same image and spots. "
                    "A model would be tested on tissue that it trained on, so remove one."
                )
            spots.append(own.assign(section=number))
            notes.append(note)
        if unnamed := [entry.section for entry in entries if entry.patient is None]:
            notes.append(f"No patient is named for {some(unnamed)}, so each counts as its own. A sheet can name them.")
        table = pd.DataFrame(rows)
        writer.put("sections", table.drop(columns=["counts", "thumbnail"]))
        writer.put("payloads", table[["section", "counts", "thumbnail"]])
        writer.put("spots", pd.concat(spots, ignore_index=True).rename_axis("spot").reset_index())
        writer.meta |= {"notes": notes, "simulated": simulated, "secret": secrets.token_hex()}
    return Sections(target)
