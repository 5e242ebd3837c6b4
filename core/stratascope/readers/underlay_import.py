"""Users' pictures of their samples, matched by name and kept for drawing under the cells."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stratascope.errors import InputError, counted, some
from stratascope.histology.slides import IMAGES, image_name
from stratascope.histology.stacks import as_slide
from stratascope.store.cohort import Cohort
from stratascope.store.files import scratch_in
from stratascope.store.underlays import Underlay, put_underlay

LONGEST_UNTILED_SIDE = 6000
_EDGE_TOLERANCE = 0.02


def _bare(name: str) -> str:
    return image_name(name).casefold()


def _by_sample(cohort: Cohort, paths: Sequence[Path], sample_id: str | None) -> dict[int, Path]:
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    files = [file for file in files if file in paths or file.suffix.lower() in IMAGES]
    ids = cohort.samples["sample_id"]
    if not files or (sample_id is not None and (len(files) > 1 or sample_id not in set(ids))):
        raise InputError("Give images named as their samples, or one image and the id of a sample of this cohort.")
    matched, bare = dict[int, Path](), ids.map(_bare)
    for file in files:
        found = ids.index[bare == _bare(file.name) if sample_id is None else ids == sample_id]
        if len(found) != 1:
            raise InputError(f"'{file.name}' is not named as one sample, such as {some(ids, 3)}. Rename it.")
        if matched.setdefault(found[0], file) != file:
            raise InputError(f"'{file.name}' and '{matched[found[0]].name}' are both of one sample. Give one.")
    return matched


def _draft(cohort: Cohort, sample: int, path: Path, scale: float, channels: Sequence[str], target: Path) -> Underlay:
    slide, (left, top, right, bottom) = as_slide(path, channels, target), cohort.extent(sample)
    width, height = np.multiply(slide.size, scale)
    if min(left, top) < -_EDGE_TOLERANCE * width or max(right / width, bottom / height) > 1 + _EDGE_TOLERANCE:
        raise InputError(
            f"The cells of '{path.name}' run from ({left:g}, {top:g}) to ({right:g}, {bottom:g}), outside its "
            f"{slide.size[0]} by {slide.size[1]} pixels. Give the width of a pixel in the cells' units as the scale."
        )
    if slide.path != path:
        return Underlay(slide.path, scale)
    if slide.is_tiled:
        return Underlay(shutil.copyfile(path, target.with_suffix(path.suffix.lower())), scale)
    image = slide.thumbnail(LONGEST_UNTILED_SIDE)
    image.save(target.with_suffix(".jpg"), quality=92)
    return Underlay(target.with_suffix(".jpg"), width / image.width)


def add_images(
    cohort: Cohort, paths: Sequence[Path], scale: float, sample_id: str | None, channels: Sequence[str] = ()
) -> list[str]:
    if not 0 < scale < np.inf:
        raise InputError(f"The scale must be a positive number, not {scale}.")
    files = _by_sample(cohort, paths, sample_id)
    with scratch_in(cohort.beside("underlays")) as scratch:
        drafts = {
            sample: _draft(cohort, sample, path, scale, channels, scratch / str(sample))
            for sample, path in files.items()
        }
        for sample, draft in drafts.items():
            put_underlay(cohort, sample, draft)
    matches = (f"{path.name} as {cohort.samples.at[sample, 'sample_id']}" for sample, path in files.items())
    without = len(cohort.samples) - len(files)
    rest = [f"{counted(without, 'other sample')} got none."] if without else []
    return [f"Added {counted(len(files), 'image')} to '{cohort.name}': {some(matches, 20)}.", *rest]
