"""A trained run's models, into its tables and back; and what judges say of a tissue, as tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from stratascope.evaluation.crossval import Judge, explain_all, gather
from stratascope.evaluation.parallel import Done
from stratascope.graphs.tissue import Tissue
from stratascope.spacey.model import PARTS
from stratascope.spacey.weights import model_from_bytes, model_to_bytes
from stratascope.store.run import Run
from stratascope.workflows.results import cell_tables, joined_tables, long_table


def model_tables(judges: Sequence[Judge], projections: Sequence[np.ndarray]) -> dict[str, pd.DataFrame]:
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
    return {"models": pd.DataFrame(stored), "curves": pd.concat(curves), "blend": pd.DataFrame(blend)}


def stored_judges(run: Run) -> tuple[list[Judge], list[np.ndarray]]:
    """The folds' judges and the final one, with their projections. Patients are rows of `run.with_outcome()`."""
    (patients, outcome), stored, judges = run.with_outcome(), run.table("models"), []
    for number, weights in enumerate(stored["weights"], 1):
        held_out = (patients["fold"] == number).to_numpy(bool)
        model = model_from_bytes(bytes(weights))
        judges.append(Judge(model, np.flatnonzero(~held_out), outcome[~held_out], np.flatnonzero(held_out)))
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
    cuts = [np.tile(np.quantile(j.model.unseen[:, -1], [1 / 3, 2 / 3]), (len(j.patients), 1)) for j in judges]
    return pd.DataFrame(gather(judges, cuts), patient_ids, ["low", "high"]).reset_index()


def reference_columns(reference: np.ndarray) -> dict[str, np.ndarray]:
    by_class = {f"reference_{n}": column for n, column in enumerate(reference.T)} if reference.shape[1] > 1 else {}
    return {"reference": reference[:, -1], **by_class}
