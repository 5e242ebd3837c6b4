"""The original images that are drawn under a cohort's cells."""

from dataclasses import dataclass
from pathlib import Path

from stratascope.store.cohort import Cohort
from stratascope.store.files import read_record, write_record


@dataclass(frozen=True)
class Underlay:
    path: Path
    scale: float  # the width of a pixel, in the units of the cells' positions


def underlay_of(cohort: Cohort, sample: int) -> Underlay | None:
    if not (record := cohort.beside("underlays") / f"{sample}.json").exists():
        return None
    stored = read_record(record)
    return Underlay(record.with_name(stored["file"]), stored["scale"])


def put_underlay(cohort: Cohort, sample: int, draft: Underlay) -> None:
    """Move an image into place, instead of any that the sample had."""
    folder, before = cohort.beside("underlays"), underlay_of(cohort, sample)
    kept = draft.path.replace(folder / f"{sample}{draft.path.suffix}")
    write_record(folder / f"{sample}.json", {"file": kept.name, "scale": draft.scale})
    if before and before.path != kept:
        before.path.unlink(missing_ok=True)
