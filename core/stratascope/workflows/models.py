"""A trained run's models, into its tables and back; and what judges say of a tissue, as tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from stratascope.evaluation.crossval import Judge, explain_all, gather
from stratascope.evaluation.parallel import Done
from stratascope.graphs.tissue import Tissue
from stratascope.spacey.model import PARTS, Model, named_scores
from stratascope.spacey.weights import model_from_bytes, model_to_bytes
from stratascope.stats.calibration import forecast
from stratascope.store.run import Run
from stratascope.workflows.results import cell_tables, joined_tables, long_table


def model_tables(
    judges: Sequence[Judge], projections: Sequence[np.ndarray], patient_ids: pd.Index
) -> dict[str, pd.DataFrame]:
    """The judges are the folds' in order, and last the final one."""
    names = [*(f"fold-{n + 1}" for n in range(len(judges) - 1)), "final"]
    models = dict(zip(names, (judge.model for judge in judges), strict=True))
    stored = {
        "name": names,
        "weights": [model_to_bytes(model) for model in models.values()],
        "projection": [save({"projection": np.ascontiguousarray(projection)}) for projection in projections],
    }
    curves = [pd.DataFrame(m.curve, columns=["epoch", "loss", "fit"]).assign(model=name) for name, m in models.items()]
    blend = [
        {"model": name, **dict(zip(PARTS, model.part_weight / model.part_weight.sum(), strict=True))}
        | {setting: getattr(model.settings, setting) for setting in ("width", "dense", "learning_rate", "heads")}
        | {"aggregators": ", ".join(model.settings.aggregators), "scalers": ", ".join(model.settings.scalers)}
        for name, model in models.items()
    ]
    calibration = [
        long_table(scores, patient_ids[judge.trained_on], range(scores.shape[1]), "output", "value").assign(
            model=name, part=part
        )
        for name, judge in zip(names, judges, strict=True)
        for part, scores in judge.calibration.items()
    ]
    return {
        "models": pd.DataFrame(stored),
        "curves": pd.concat(curves),
        "blend": pd.DataFrame(blend),
        "calibration": pd.concat(calibration),
    }


def _stored_calibration(run: Run, name: str, model: Model, trained_on: pd.Index) -> dict[str, np.ndarray]:
    if not run.has("calibration"):  # format 1 calibrated on the model's own inner scores
        return named_scores(model.unseen_parts @ model.part_weight, model.unseen_parts)
    rows = run.table("calibration").loc[lambda table: table["model"] == name]
    return {
        part: own.pivot(index="patient_id", columns="output", values="value").loc[trained_on].to_numpy()
        for part, own in rows.groupby("part")
    }


def stored_judges(run: Run) -> tuple[list[Judge], list[np.ndarray]]:
    """The folds' judges and the final one, with their projections. Patients are rows of `run.with_outcome()`."""
    (patients, outcome), stored, judges = run.with_outcome(), run.table("models"), []
    for number, (name, weights) in enumerate(zip(stored["name"], stored["weights"], strict=True), 1):
        held_out, model = (patients["fold"] == number).to_numpy(bool), model_from_bytes(bytes(weights))
        calibration = _stored_calibration(run, name, model, patients.index[~held_out])
        judges.append(
            Judge(model, np.flatnonzero(~held_out), outcome[~held_out], np.flatnonzero(held_out), calibration)
        )
    return judges, [load(bytes(projection))["projection"] for projection in stored["projection"]]


def with_patients(judges: Sequence[Judge], projections: Sequence[np.ndarray]) -> tuple[list[Judge], list[np.ndarray]]:
    """Those judges that have anyone to score."""
    busy = [number for number, judge in enumerate(judges) if len(judge.patients)]
    return [judges[number] for number in busy], [projections[number] for number in busy]


def explanation_tables(
    tissue: Tissue, judges: Sequence[Judge], patient_ids: pd.Index, features: Sequence[str], done: Done
) -> Iterator[dict[str, pd.DataFrame]]:
    images, masks = tissue.images(), dict[int, np.ndarray]()
    owner = dict(zip(tissue.samples, tissue.patient, strict=True))
    for chunk in explain_all(tissue, judges, done):
        masks |= {owner[one.sample]: one.feature_mask for one in chunk}
        yield joined_tables(
            [cell_tables(next(images), o.importance, o.important, o.contribution, o.edge_mask) for o in chunk]
        )
    yield {"feature_masks": long_table(np.array([*masks.values()]), patient_ids, features, "feature", "mask")}
    yield {"cuts": risk_cuts(judges, patient_ids)}


def risk_cuts(judges: Sequence[Judge], patient_ids: pd.Index) -> pd.DataFrame:
    """For each patient, the tertiles of `Run.risk` among their judge's training patients."""

    def risks(judge: Judge) -> np.ndarray:
        scores = judge.calibration["score"]
        return (scores if scores.shape[1] == 1 else forecast(scores, judge.trained_outcome, scores, np.empty(0)))[:, -1]

    cuts = [np.tile(np.quantile(risks(judge), [1 / 3, 2 / 3]), (len(judge.patients), 1)) for judge in judges]
    return pd.DataFrame(gather(judges, cuts), patient_ids, ["low", "high"]).reset_index()


def reference_columns(reference: np.ndarray) -> dict[str, np.ndarray]:
    by_class = {f"reference_{n}": column for n, column in enumerate(reference.T)} if reference.shape[1] > 1 else {}
    return {"reference": reference[:, -1], **by_class}
