"""Train, evaluate and apply the expression model."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from stratascope.daew.data import Measured, Spots
from stratascope.daew.encoder import Crops, encoder_id
from stratascope.daew.fitting import fine_tune
from stratascope.daew.model import Model
from stratascope.daew.weights import model_from_bytes
from stratascope.errors import InputError, some
from stratascope.evaluation.expression import (
    RESERVED,
    UNMEASURED,
    Held,
    Plan,
    SectionData,
    basic_scores,
    fit_fold,
    variant_scores,
    variants,
)
from stratascope.evaluation.parallel import each, one_thread_each
from stratascope.graphs import mapping
from stratascope.readers.genesets import download_string, read_string
from stratascope.settings import EvaluateSettings, ExpressionSettings, Progress, stage
from stratascope.stats.intervals import LEVELS, NOMINAL, conformal_quantiles
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace
from stratascope.workflows.expression_results import (
    COARSEST_MICRONS,
    joined,
    model_tables,
    put_scores,
    write_expression_run,
)

FEWEST_CALIBRATION_SPOTS = 10
_SPOTS_A_PIECE = 1000


def _data(
    workspace: Workspace, cohort: Sections, settings: ExpressionSettings, progress: Progress, until: float
) -> SectionData:
    spots, sections, encoder = cohort.spots, cohort.sections, encoder_id(settings.encoder)
    pieces = [
        Crops(
            cohort.image(section),
            xy,
            float(width / sections.at[section, "microns_per_pixel"]),
            encoder,
            workspace.folder / "features",
        )
        for section, own in spots.groupby("section")
        for xy in np.array_split(own[["x", "y"]].to_numpy(), -(-len(own) // _SPOTS_A_PIECE))
        for width in settings.crops
    ]
    encoded, widths = each(Crops.encoded, pieces, stage(progress, "Encoding the images", 0, until)), len(settings.crops)
    features = np.stack([np.concatenate(encoded[number::widths]) for number in range(widths)], axis=1)
    placed = Spots(features, cohort.microns.to_numpy(), spots["section"].to_numpy())
    return SectionData(
        placed, Measured.of([cohort.counts(section) for section in sections.index]), spots["passed"].to_numpy()
    )


def _plan(cohort: Sections, settings: ExpressionSettings) -> Plan:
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


def _kept_string(workspace: Workspace, source: str | None) -> str | None:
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


def _string(workspace: Workspace, settings: ExpressionSettings) -> pd.DataFrame | None:
    if not (settings.string and settings.decoded):
        return None
    return pd.read_parquet(
        workspace.folder / "string" / settings.string, filters=[("score", ">=", settings.string_threshold)]
    )


def _of_new_patients(cohort: Sections, trained_on: Sections, folds: np.ndarray) -> pd.Index:
    """The sections of other patients, where the final model trained on one: its intervals never met a second."""
    patients = trained_on.spots.loc[(folds >= 0) & trained_on.spots["passed"], "patient_id"].unique()
    known_images = trained_on.sections.loc[trained_on.sections["patient_id"].isin(patients), "image"]
    is_known = cohort.sections["patient_id"].isin(patients) | cohort.sections["image"].isin(known_images)
    return cohort.sections.index[~is_known & (len(patients) == 1)]


def train_expression(
    workspace: Workspace, name: str, settings: ExpressionSettings, progress: Progress
) -> ExpressionRun:
    cohort = workspace.sections(name)
    settings = replace(settings, encoder=encoder_id(settings.encoder), string=_kept_string(workspace, settings.string))
    plan, digest, string = _plan(cohort, settings), cohort.digest, _string(workspace, settings)
    mapping.warm_up()
    data = _data(workspace, cohort, settings, progress, 0.5)
    with one_thread_each():
        folds = [*range(plan.folds.max() + 1), UNMEASURED]
        *fitted, final = each(
            lambda fold: fit_fold(data, plan, fold, settings, string), folds, stage(progress, "Training", 0.5, 0.9)
        )
        progress(0.9, "Scoring and mapping spots")
        held, scores = data.judge(final.model, plan.folds < 0, UNMEASURED, scorable=False), list[pd.DataFrame]()
        for fold, one in enumerate(fitted):
            held += (own := data.judge(one.model, plan.folds == fold, fold))
            scores += basic_scores(data, plan.training(data, fold), one, own)
        everyone = data.judge(final.model, np.ones(len(plan.folds), bool), UNMEASURED, scorable=plan.folds != RESERVED)
    notes = [f"Held out by {plan.kind}, in {len(fitted)} folds."]
    if finer := {plan.inner(plan.training(data, fold))[0] for fold in folds} - {plan.kind}:
        notes.append(
            f"Too few units are left to calibrate by {plan.kind}, so intervals are calibrated by {some(finer)} "
            "and may be narrow."
        )
    if settings.decoded and string is None:
        notes.append("No STRING file was given, so the gene graph has co-expression edges alone.")
    if not final.curves.sort_values("fit", kind="stable").groupby("model")["epoch"].first().any():
        notes.append("No network improved on its start in the inner folds, so the networks give only the uncertainty.")
    leaks = settings.edge_types == "measured-leaking"
    warnings = [
        "LEAKING: held-out spots took their domains from their own expression, so the scores are too good."
    ] * leaks
    meta = {
        "title": "expression, leaking" if leaks else "expression",
        "kind": "trained",
        "settings": asdict(settings),
        "notes": notes,
    }
    meta |= {"warnings": warnings, "hold_out": plan.kind}
    return write_expression_run(
        workspace,
        cohort,
        digest,
        held=held,
        final=everyone,
        scores=joined(scores),
        tables=model_tables(final),
        of_new_patients=_of_new_patients(cohort, cohort, plan.folds),
        meta=meta,
    )


def _stored_model(run: ExpressionRun) -> Model:
    return model_from_bytes(bytes(run.query("SELECT weights FROM models").iat[0, 0]))


def evaluate_expression(
    workspace: Workspace, run: ExpressionRun, options: EvaluateSettings, progress: Progress
) -> ExpressionRun:
    """More seeds, the network baselines, the controls and ablations; and now the reserved hold-out is scored."""
    settings = ExpressionSettings.from_json(run.meta["settings"])
    plan, scores = _plan(run.cohort, settings), [run.table("scores")] if run.has("scores") else []
    mapping.warm_up()
    data = _data(workspace, run.cohort, settings, progress, 0)
    for one in data.judge(_stored_model(run), plan.folds == RESERVED, RESERVED):
        scores += one.own_scores("daew, final hold-out")
    tried = variants(settings, options.seeds, options.ablations)
    for number, (name, own) in enumerate(tried.items()):
        is_same = (own.encoder, own.crops) == (settings.encoder, settings.crops)
        seen, string = (
            data if is_same else _data(workspace, run.cohort, own, lambda share, message: None, 0),
            _string(workspace, own),
        )
        done = stage(progress, f"Fitting {name}", number / len(tried), (number + 1) / len(tried))
        scores += chain(
            *each(partial(variant_scores, seen, plan, name, own, string), range(plan.folds.max() + 1), done)
        )
    with run.writing_analysis("evidence") as writer:
        put_scores(writer, joined(scores))
    return run


def _adapted(data: SectionData, before: Held, share: float, tune: bool) -> tuple[Held, Held]:
    """One section before and after adapting to a share of its measured spots, both scored on the other spots."""
    model, rng = before.model, np.random.default_rng([before.model.settings.seed, before.section])
    used = rng.permutation(np.flatnonzero(before.scored))[: round(share * before.scored.sum())]
    if (
        len(used) < (fewest := FEWEST_CALIBRATION_SPOTS * (1 + tune))
        or not np.isfinite(before.part(before.measured)).any()
    ):
        raise InputError(
            f"Adapting needs {fewest} measured spots a section, with the model's genes, and that share "
            f"gives {len(used)}."
        )
    spots, (calibrating, tuning) = data.spots[before.rows], np.array_split(used, 2) if tune else (used, used[:0])
    if tune:
        model = fine_tune(model, spots, tuning, before.measured[tuning], rng)
    estimate, split = model.estimate(spots), model.landmarks
    error, sigma = (before.measured - estimate.mean)[calibrating], estimate.sigma[calibrating]
    model = replace(model, quantiles=conformal_quantiles(error[:, :split], sigma[:, :split]))
    if np.isfinite(error[:, split:]).any():
        wanted = conformal_quantiles(error[:, split:], sigma[:, split:])[LEVELS.index(NOMINAL)]
        model = replace(model, decoded_sigma=model.decoded_sigma * wanted / model.multiplier)
    own, unused = data.spots.section == before.section, ~np.isin(np.arange(len(data.spots)), before.rows[used])
    return data.judge(before.model, own, UNMEASURED, unused)[0], data.judge(model, own, UNMEASURED, unused)[0]


def _by_section(parts: Iterator[pd.DataFrame]) -> list[pd.DataFrame]:
    """New sections have no folds, so each is its own unit in the bootstrap."""
    return [part.assign(fold=part["section"]) for part in parts]


def predict_expression(
    workspace: Workspace, run: ExpressionRun, name: str, calibrate: float, tune: bool, progress: Progress
) -> ExpressionRun:
    """`calibrate` is the share of each measured section that recalibrates the intervals, and with `tune` the model."""
    cohort, model = workspace.sections(name), _stored_model(run)
    if model.settings.edge_types == "measured-leaking":
        raise InputError("That run is the leaking ablation, which needs the expression that it is to predict.")
    if not 0 <= calibrate <= 0.9 or (tune and not calibrate):
        raise InputError("Give the share of measured spots to adapt on with --calibrate, from above 0 to 0.9.")
    trained = run.cohort.sections
    seen = cohort.sections["image"].isin(trained.loc[trained["measured"], "image"])
    if calibrate and not (cohort.sections["measured"] & ~seen).any():
        raise InputError(f"Adapting needs measured sections that the model has not seen, and '{name}' has none.")
    mapping.warm_up()
    digest, data = cohort.digest, _data(workspace, cohort, model.settings, progress, 0.8)
    progress(0.8, "Predicting")
    with one_thread_each():
        held = final = data.judge(
            model, np.ones(len(data.spots), bool), UNMEASURED, ~seen.to_numpy()[data.spots.section]
        )
        scores = []
        if calibrate:
            pairs = [_adapted(data, one, calibrate, tune) if one.scored.any() else (one, one) for one in final]
            held = [after for _, after in pairs]
            scores += _by_section(part for before, _ in pairs for part in before.own_scores("daew, before adapting"))
        scores[:0] = _by_section(part for one in held for part in one.own_scores("daew"))
    notes = [
        f"The model trained on the image of {some(cohort.sections.loc[seen, 'section_id'])}, so it is not scored."
    ] * bool(seen.any())
    if calibrate:
        notes.append(
            f"{'Fine-tuned and recalibrated' if tune else 'Recalibrated'} on {calibrate:.0%} of each measured "
            "section, and scored on the rest."
        )
    meta = {
        "title": f"expression, trained on {run.cohort.name}",
        "kind": "applied",
        "settings": run.meta["settings"],
        "notes": notes,
    }
    tables = {name: run.table(name) for name in ("gene_edges", "layers") if run.has(name)}
    return write_expression_run(
        workspace,
        cohort,
        digest,
        held=held,
        final=final,
        scores=joined(scores),
        tables=tables,
        meta=meta,
        of_new_patients=_of_new_patients(cohort, run.cohort, _plan(run.cohort, model.settings).folds),
    )
