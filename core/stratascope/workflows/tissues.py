"""A stored cohort as a tissue to compute on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.errors import counted, some
from stratascope.evaluation.parallel import Done, is_on_cluster, streamed
from stratascope.graphs.tissue import Image, StoredImage, Tissue, in_chunks
from stratascope.store.cohort import Cohort
from stratascope.store.files import scratch_in

MOST_VALUES_IN_MEMORY = 25_000_000
_VALUES_FOR_A_GRAPH = 16  # a cell's position and edges take as much memory as this many markers
_CELLS_A_READ = 100_000
_MOST_CELLS_IN_THREADS = 600_000  # Qhull takes 0.7 kB a cell


def usable_samples(cohort: Cohort, min_cells: int) -> tuple[pd.DataFrame, pd.Index, list[str]]:
    """The samples with enough cells, their patients' ids in the tissue's order, and notes on the rest."""
    samples = cohort.samples
    kept, small = samples[samples["cells"] >= min_cells], samples[samples["cells"] < min_cells]
    patient_ids, notes = pd.Index(kept["patient_id"].unique(), name="patient_id"), []
    if len(small):
        notes.append(
            f"Left out {counted(len(small), 'image')} with under {min_cells} cells: {some(small['sample_id'])}."
        )
    if len(lost := pd.Index(small["patient_id"].unique()).difference(patient_ids)):
        notes.append(f"That leaves no image of {counted(len(lost), 'patient')}: {some(lost)}.")
    return kept, patient_ids, notes


def read_images(
    cohort: Cohort, samples: pd.Index, markers: Sequence[str] = (), types: Sequence[str | None] = ()
) -> Iterator[Image]:
    """The features are the markers, or else a 0/1 column for each of the types; None stands for a type with no cell."""
    from stratascope.graphs.build import build_image  # squidpy takes seconds to import; refusals come before that

    codes = [-2 if name is None else cohort.cell_types.index(name) for name in types]
    for rows in in_chunks(cohort.samples.loc[samples, "cells"].to_numpy(), _CELLS_A_READ):
        for sample, arrays in cohort.cell_arrays(samples[rows], markers).items():
            if types:
                arrays["values"] = (arrays["cell_type"][:, None] == codes).astype(np.float32)
            yield build_image(sample, **arrays)


def _held(
    path: Path, markers: Sequence[str], types: Sequence[str | None], folder: Path | None, samples: pd.Index
) -> list[Image | StoredImage]:
    images = read_images(Cohort.open(path), samples, markers, types)
    return [StoredImage.of(image, folder, outlasting=True) if folder else image for image in images]


@contextmanager
def loaded_tissue(
    cohort: Cohort,
    samples: pd.DataFrame,
    markers: Sequence[str],
    types: Sequence[str | None],
    done: Done = lambda share: None,
) -> Iterator[Tissue]:
    """A large tissue lies in scratch files of the workspace, and so does one that a cluster's workers are to read."""
    sizes = samples["cells"].to_numpy()
    is_large = sizes.sum() * (len(markers) + len(types) + _VALUES_FOR_A_GRAPH) > MOST_VALUES_IN_MEMORY
    with scratch_in(cohort.path.parents[1]) as scratch:
        folder = scratch if is_large or is_on_cluster() else None
        chunks = [samples.index[rows] for rows in in_chunks(sizes, _CELLS_A_READ)]
        build, at_once = (
            partial(_held, cohort.path, markers, types, folder),
            max(1, _MOST_CELLS_IN_THREADS // int(sizes.max())),
        )
        held = list(chain(*streamed(build, chunks, done, at_once)))
        yield Tissue(held, pd.factorize(samples["patient_id"])[0], folder)


def own_features(cohort: Cohort) -> tuple[list[str], list[str]]:
    """The cohort's markers, or its cell types where it has nothing else."""
    return cohort.markers, [] if cohort.markers else cohort.cell_types
