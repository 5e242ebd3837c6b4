"""A stored cohort as a tissue to compute on."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.data.tissue import Features, Image, StoredImage, Tissue, in_chunks
from stratascope.errors import counted, some
from stratascope.evaluation.parallel import is_on_cluster, streamed
from stratascope.models.base_settings import OutcomeSettings
from stratascope.progress import Done
from stratascope.spatial.patches import build_image
from stratascope.store.cohort import Cohort
from stratascope.store.files import scratch_in
from stratascope.store.preferences import features_of

MAX_VALUES_IN_MEMORY = 25_000_000
_VALUES_FOR_A_GRAPH = 16  # a cell's position and edges take as much memory as this many markers
_CELLS_A_READ = 100_000
_MAX_CELLS_IN_THREADS = 600_000  # Qhull takes 0.7 kB a cell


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


def model_features(cohort: Cohort, settings: OutcomeSettings) -> Features:
    return Features(cohort.panel) if settings.without_types and cohort.markers else features_of(cohort)


def read_images(cohort: Cohort, samples: pd.Index, features: Features) -> Iterator[Image]:
    """The features' types need not be the cohort's own: cells of any other get the code -1."""
    code_of = {name: code for code, name in enumerate(features.types)}
    codes = np.array([*(code_of.get(name, -1) for name in cohort.cell_types), -1], np.int32)
    for rows in in_chunks(cohort.samples.loc[samples, "cells"].to_numpy(), _CELLS_A_READ):
        for sample, arrays in cohort.cell_arrays(samples[rows], features.markers).items():
            arrays["cell_type"] = codes[arrays["cell_type"]]
            arrays["xy"] = arrays["xy"] * features.stretch
            if not features.markers:
                arrays["values"] = (arrays["cell_type"][:, None] == np.arange(len(features.types))).astype(np.float32)
            yield build_image(sample, **arrays)


def _held(
    path: Path, version: int, features: Features, folder: Path | None, samples: pd.Index
) -> list[Image | StoredImage]:
    images = read_images(Cohort.open(path, version=version), samples, features)
    return [StoredImage.of(image, folder, outlasting=True) if folder else image for image in images]


@contextmanager
def loaded_tissue(
    cohort: Cohort,
    samples: pd.DataFrame,
    features: Features,
    done: Done = lambda share: None,
) -> Iterator[Tissue]:
    """A large tissue lies in scratch files of the workspace, and so does one that a cluster's workers are to read."""
    sizes = samples["cells"].to_numpy()
    is_large = sizes.sum() * (len(features.names) + _VALUES_FOR_A_GRAPH) > MAX_VALUES_IN_MEMORY
    with scratch_in(cohort.path.parents[1]) as scratch:
        folder = scratch if is_large or is_on_cluster() else None
        chunks = [samples.index[rows] for rows in in_chunks(sizes, _CELLS_A_READ)]
        build = partial(_held, cohort.path, cohort.version, features, folder)
        at_once = max(1, _MAX_CELLS_IN_THREADS // int(sizes.max()))
        held = list(chain(*streamed(build, chunks, done, at_once)))
        yield Tissue(held, pd.factorize(samples["patient_id"])[0], features, folder)
