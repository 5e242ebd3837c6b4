"""A stored cohort of sections as spots to compute on, and a stored expression model to compute with."""

import os
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.data.spots import Measured, Spots
from stratascope.errors import InputError, some
from stratascope.evaluation.conformal import CalibratedModel
from stratascope.evaluation.parallel import each
from stratascope.evaluation.spot_folds import Plan, SectionData
from stratascope.histology.encoders import encoder_id
from stratascope.histology.features import Crops
from stratascope.models.base_settings import SpotSettings
from stratascope.models.registry import Estimator, spec_of
from stratascope.progress import Progress, stage
from stratascope.readers.genesets import download_string, read_string
from stratascope.settings import COLOUR_ENCODER
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace
from stratascope.workflows.spot_results import COARSEST_MICRONS

_SPOTS_A_PIECE = 1000


def section_data(
    workspace: Workspace, cohort: Sections, settings: SpotSettings, progress: Progress, until: float
) -> SectionData:
    """Encoding the images takes the progress up to `until`."""
    spots, sections, encoder = cohort.spots, cohort.sections, encoder_id(settings.encoder)
    encoders = [encoder, COLOUR_ENCODER] if settings.stain_share and encoder != COLOUR_ENCODER else [encoder]
    pieces = [
        Crops(
            cohort.image(section),
            xy,
            float(width / sections.at[section, "microns_per_pixel"]),
            name,
            workspace.folder / "features",
            None if settings.raw_stain else own.to_numpy(),
            settings.views,
            settings.plain_encoding,
        )
        for section, own in spots.groupby("section")[["x", "y"]]
        for xy in np.array_split(own.to_numpy(), -(-len(own) // _SPOTS_A_PIECE))
        for name in encoders
        for width in settings.crops
    ]
    encoded = each(Crops.encoded, pieces, stage(progress, "Encoding the images", 0, until))
    kinds = len(encoders) * len(settings.crops)
    by_kind = (np.concatenate(encoded[kind::kinds]) for kind in range(kinds))
    features, *stain = (np.stack(crops, axis=1) for crops in batched(by_kind, len(settings.crops), strict=True))
    placed = Spots(
        np.concatenate([features, *stain], axis=2),
        cohort.microns.to_numpy(),
        spots["section"].to_numpy(),
        stain_features=sum(own.shape[2] for own in stain),
    )
    return SectionData(
        placed,
        Measured.of([cohort.counts(section) for section in sections.index]),
        spots["passed"].to_numpy(),
        _string(workspace, settings),
    )


def plan_of(cohort: Sections, settings: SpotSettings) -> Plan:
    """The folds; or a refusal, if the sections cannot be trained on."""
    measured = cohort.sections[cohort.sections["measured"]]
    if measured.empty:
        raise InputError(f"'{cohort.name}' has H&E alone, and training needs measured sections. Use predict on it.")
    if len(coarse := measured[measured["microns_per_pixel"] > COARSEST_MICRONS]):
        raise InputError(
            f"The image of {some(coarse['section_id'])} is too coarse to show cells: "
            f"{coarse['microns_per_pixel'].max():.3g} µm "
            f"a pixel, and training needs {COARSEST_MICRONS} or finer. Name the full-resolution image in a sheet."
        )
    if len(off := measured[measured["outside"] > measured["spots"] / 2]):
        raise InputError(
            f"Most spots of {some(off['section_id'])} lie outside the image. Import it with the right image_scale."
        )
    return Plan.of(cohort.spots, cohort.spots["section"].isin(measured.index).to_numpy(), settings)


def kept_string(workspace: Workspace, source: str | None) -> str | None:
    """The name of the workspace's own copy of STRING's links, which evaluation needs again later."""
    if source is None:
        return None
    links = read_string(download_string(workspace.folder / "string") if source == "download" else Path(source))
    kept = workspace.folder / "string" / f"{pd.util.hash_pandas_object(links).sum():x}.parquet"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        links.to_parquet(draft := kept.with_suffix(f".{os.getpid()}"), index=False)
        draft.replace(kept)
    return kept.name


def _string(workspace: Workspace, settings: SpotSettings) -> pd.DataFrame | None:
    if not (settings.string and settings.decoded):
        return None
    return pd.read_parquet(
        workspace.folder / "string" / settings.string, filters=[("score", ">=", settings.string_threshold)]
    )


def of_new_patients(cohort: Sections, trained_on: Sections, folds: np.ndarray) -> pd.Index:
    """The sections of other patients, where the final model trained on one: its intervals never met a second."""
    patients = trained_on.spots.loc[(folds >= 0) & trained_on.spots["passed"], "patient_id"].unique()
    known_images = trained_on.sections.loc[trained_on.sections["patient_id"].isin(patients), "image"]
    is_known = cohort.sections["patient_id"].isin(patients) | cohort.sections["image"].isin(known_images)
    return cohort.sections.index[~is_known & (len(patients) == 1)]


def stored_model(run: ExpressionRun) -> CalibratedModel:
    settings = spec_of("expression", run.meta["model"]).settings.of_run(run.meta["settings"])
    estimator = Estimator.of("expression", run.meta["model"], settings)
    return CalibratedModel.from_bytes(estimator, run.table("models")["weights"].iat[0])
