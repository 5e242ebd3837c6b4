"""A trained run's fitted folds, into its tables and back; and what they say of a tissue, as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from stratascope.data.tissue import Image, Tissue
from stratascope.evaluation.cross_validation import FittedFold, explain_all, gather
from stratascope.models.base_settings import OutcomeSettings
from stratascope.models.contracts import Explainer, Explanation
from stratascope.models.registry import Estimator
from stratascope.progress import Done
from stratascope.stats.calibration import forecast
from stratascope.store.run import Run
from stratascope.workflows.patient_results import cell_tables, joined_tables, long_table


def model_tables(
    estimator: Estimator[Any], folds: Sequence[FittedFold], patient_ids: pd.Index
) -> dict[str, pd.DataFrame]:
    """The folds come in order, and last the final model."""
    names, pieces = [*(f"fold-{n}" for n in range(1, len(folds))), "final"], defaultdict(list)
    for name, fold in zip(names, folds, strict=True):
        projection = {} if fold.projection is None else {"projection": np.ascontiguousarray(fold.projection)}
        row = {"name": name, "weights": estimator.to_bytes(fold.model), "projection": save(projection)}
        pieces["models"].append(pd.DataFrame([row]))
        for part, scores in fold.calibration.items():
            rows = long_table(scores, patient_ids[fold.train], range(scores.shape[1]), "output", "value")
            pieces["calibration"].append(rows.assign(model=name, part=part))
        for table, rows in fold.model.tables().items():
            pieces[table].append(rows.assign(model=name)[["model", *rows]])
    return {table: pd.concat(rows) for table, rows in pieces.items()}


def estimator_of(run: Run) -> Estimator[OutcomeSettings]:
    return Estimator.of("outcome", run.meta["model"], run.meta["settings"])


def stored_folds(run: Run) -> list[FittedFold]:
    """The reverse of `model_tables`. Patients are rows of `run.with_outcome()`."""
    (patients, outcome), calibration, folds = run.with_outcome(), run.table("calibration"), []
    outcome = outcome.within(run.batches(patients.index))
    for number, stored in enumerate(run.table("models").to_dict("records"), 1):
        is_test = (patients["fold"] == number).to_numpy(bool)
        train, test, scores = np.flatnonzero(~is_test), np.flatnonzero(is_test), {}
        for part, rows in calibration[calibration["model"] == stored["name"]].groupby("part"):
            by_patient = rows.pivot(index="patient_id", columns="output", values="value")
            scores[part] = by_patient.loc[patients.index[train]].to_numpy()
        model = estimator_of(run).from_bytes(stored["weights"])[0]
        projection = load(bytes(stored["projection"])).get("projection")
        folds.append(FittedFold(model, train, outcome[train], test, scores, projection))
    return folds


def _cell_tables(image: Image, one: Explanation) -> dict[str, pd.DataFrame]:
    by_reason = one.reasons.by_cell if one.reasons else None
    return cell_tables(image, one.importance, one.important, one.contribution, one.edge_mask, by_reason)


def explanation_tables(
    tissue: Tissue, folds: Sequence[FittedFold], patient_ids: pd.Index, features: Sequence[str], done: Done
) -> Iterator[dict[str, pd.DataFrame]]:
    """In pieces; none, for a model that does not explain."""
    if not isinstance(folds[0].model, Explainer):
        return
    images, masks, reasons = tissue.images(), dict[str, np.ndarray](), dict[str, pd.DataFrame]()
    owner = dict(zip(tissue.samples, patient_ids[tissue.patient], strict=True))
    for chunk in explain_all(tissue, folds, done):
        masks |= {owner[one.sample]: one.feature_mask for one in chunk if one.feature_mask is not None}
        reasons |= {owner[one.sample]: one.reasons.table for one in chunk if one.reasons}
        yield joined_tables([_cell_tables(next(images), one) for one in chunk])
    if masks:
        by_patient = np.array([*masks.values()])
        names = features[: by_patient.shape[1]]  # a model may have left out the types
        yield {"feature_masks": long_table(by_patient, patient_ids, names, "feature", "mask")}
    if reasons:
        table = pd.concat(reasons, names=["patient_id", "rank"]).reset_index()
        yield {"reasons": table.assign(rank=table["rank"] + 1)}


def risk_cuts(folds: Sequence[FittedFold], patient_ids: pd.Index) -> pd.DataFrame:
    """For each patient, the tertiles of `Run.risk` among their fold's training patients."""
    cuts = []
    for fold in folds:
        scores = fold.calibration["score"]
        risks = scores if scores.shape[1] == 1 else forecast(scores, fold.train_outcome, scores, np.empty(0))
        cuts.append(np.tile(np.quantile(risks[:, -1], [1 / 3, 2 / 3]), (len(fold.test), 1)))
    return pd.DataFrame(gather(folds, cuts), patient_ids, ["low", "high"]).reset_index()


def reference_columns(reference: np.ndarray | None) -> dict[str, np.ndarray]:
    if reference is None:
        return {}
    by_class = {f"reference_{n}": column for n, column in enumerate(reference.T)} if reference.shape[1] > 1 else {}
    return {"reference": reference[:, -1], **by_class}
