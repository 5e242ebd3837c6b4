"""Precomputed outputs as a run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from stratascope.data.graph import Graph
from stratascope.data.tissue import Features, Image, in_chunks
from stratascope.errors import InputError, counted, some
from stratascope.models.base_settings import OutcomeSettings
from stratascope.progress import Progress
from stratascope.readers.matching import respelt
from stratascope.readers.options import ImportOptions
from stratascope.readers.outputs import Outputs, read_outputs
from stratascope.spatial.clustering import MIN_MAPPED, map_columns, map_patients
from stratascope.spatial.importance import HOPS, IMPORTANT_SHARE, top_cells
from stratascope.stats.calibration import time_grid
from stratascope.stats.metrics import Prediction
from stratascope.store.cohort import Cohort
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace
from stratascope.workflows.patient_results import Results, cell_tables, joined_tables, write_run
from stratascope.workflows.tissues import read_images

HELD_OUT = {"yes": "cross-validated", "external": "external", "no": "no", "unknown": "no"}
_DEFAULTS = OutcomeSettings()
_CELLS_AT_ONCE = 500_000


def _patients(outputs: Outputs, cohort: Cohort) -> pd.DataFrame:
    """One row for each patient with a full set of outputs, in the cohort's order."""
    parts = list(outputs.patients)
    if (survival := outputs.tables.pop("survival", None)) is not None:
        wide = survival.pivot_table("probability", "patient_id", "time")
        parts.append(wide.set_axis([f"survival_{time!r}" for time in wide], axis=1))
    if not parts:
        explained = pd.concat(
            [table["sample"] for table in outputs.tables.values() if "sample" in table] or [pd.Series()]
        )
        parts.append(pd.DataFrame(index=cohort.samples.loc[explained.unique(), "patient_id"].unique()))
    table = pd.concat(parts, axis=1)
    for column in table.columns[table.columns.duplicated()].unique():
        if (table[column].astype(str).where(table[column].notna()).nunique(axis=1) > 1).any():
            raise InputError(f"Two files give different values of '{column}'.")
    table = table.loc[:, ~table.columns.duplicated()].dropna(axis=1, how="all")
    complete = table.drop(columns=["fold", "reference"], errors="ignore").notna().all(axis=1)
    if not complete.any():
        raise InputError("No patient has a value in every output that was given.")
    if not complete.all():
        outputs.notes.append(
            f"Left out {counted((~complete).sum(), 'patient')} with missing outputs: {some(table.index[~complete])}."
        )
    ids = cohort.clinical.index
    return table.loc[ids[ids.isin(table.index[complete])]].rename_axis("patient_id")


def _prediction(patients: pd.DataFrame) -> tuple[Prediction | None, np.ndarray]:
    """A missing score is derived from the forecast."""
    if "probability" in patients and "probability_0" not in patients:
        patients = patients.assign(probability_0=1 - patients["probability"], probability_1=patients["probability"])
    survival, probability, by_class = (
        patients.filter(regex=rf"^{name}_\d") for name in ("survival", "probability", "score")
    )
    forecast = next((table.to_numpy() for table in (survival, probability) if table.size), None)
    if forecast is not None and (forecast.min() < 0 or forecast.max() > 1):
        raise InputError(
            f"Probabilities must lie between 0 and 1, and these run from {forecast.min():g} to {forecast.max():g}."
        )
    if by_class.size:
        score = by_class.to_numpy()
    elif "score" in patients and probability.shape[1] <= 2:
        score = patients[["score"]].to_numpy()
    elif probability.size:
        score = logit(probability.clip(1e-9, 1 - 1e-9).to_numpy())[:, 1 if probability.shape[1] == 2 else 0 :]
    elif survival.size:
        score = 1 - survival.mean(axis=1).to_numpy()[:, None]
    else:
        return None, np.empty(0)
    return Prediction(score, forecast), np.array([float(name.partition("_")[2]) for name in survival])


def _image_tables(
    image: Image, name: str, ids: pd.Index, cells: pd.DataFrame | None, edges: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """Edges default to the Delaunay graph, and importance to the edges' k-hop mean or the contribution's size."""

    def positions(named: pd.Series) -> np.ndarray:
        if ((found := ids.get_indexer(named)) < 0).any():
            same = respelt(named, ids)
            found = ids.get_indexer(named.map(lambda cell: same.get(cell, cell)))
        if (found < 0).any():
            raise InputError(f"The image '{name}' has no cell '{named[found < 0].iat[0]}'.")
        return found

    edge_values, values = np.full(len(image.graph.pairs[0]), np.nan), pd.DataFrame(index=range(len(ids)))
    if edges is not None:
        edges = edges[edges["source"] != edges["target"]].dropna()
        ends = np.sort([positions(edges["source"]), positions(edges["target"])], axis=0)
        image = replace(image, graph=Graph.from_pairs(len(ids), *ends))
        edge_values = edges["importance"].groupby(list(ends)).mean().to_numpy()  # both directions, in `pairs` order
    if cells is not None:
        if len(repeated := cells[cells.duplicated("cell_id")]):
            raise InputError(f"The cell '{repeated['cell_id'].iat[0]}' of one image has two rows of importance.")
        values = cells.set_axis(positions(cells["cell_id"])).reindex(values.index)
    if "importance" in values:
        importance = values["importance"].to_numpy(np.float32)
    elif edges is not None:
        importance = image.graph.neighbourhood_mean(edge_values, HOPS)
    else:
        importance = values.filter(like="contribution").abs().max(axis=1).to_numpy(np.float32)
    by_class = values.filter(regex=r"^contribution_")
    contribution = by_class if by_class.size else values.filter(["contribution"])
    important = top_cells(image, importance, IMPORTANT_SHARE)
    return cell_tables(
        image, importance, important, contribution.to_numpy() if contribution.size else None, edge_values
    )


def _explanations(outputs: Outputs, cohort: Cohort, patient_ids: pd.Index) -> Iterator[dict[str, pd.DataFrame]]:
    tables = outputs.tables.get("cells"), outputs.tables.get("edges")
    rows_of: list[dict[int, np.ndarray]] = [
        {} if table is None else table.groupby("sample").indices for table in tables
    ]
    samples = cohort.samples_of(patient_ids).loc[lambda rows: rows.index.isin([*rows_of[0], *rows_of[1]])]
    for chunk in (samples.index[rows] for rows in in_chunks(samples["cells"].to_numpy(), _CELLS_AT_ONCE)):
        ids, parts = cohort.cell_ids(chunk).set_index("cell")["cell_id"], []
        for image in read_images(cohort, chunk, Features()):
            cells, edges = (
                t if t is None else t.iloc[rows.get(image.sample, [])] for t, rows in zip(tables, rows_of, strict=True)
            )
            parts.append(
                _image_tables(image, samples.at[image.sample, "sample_id"], pd.Index(ids[image.cell]), cells, edges)
            )
        yield joined_tables(parts)


def _baselines(table: pd.DataFrame, patient_ids: pd.Index, outputs: int) -> dict[str, Prediction]:
    predictions = {}
    for model, rows in table.assign(output=table.get("output", 0)).groupby("model", sort=False):
        scores = rows.pivot_table("score", "patient_id", "output").reindex(patient_ids)
        is_partial = scores.isna().any(axis=1) & scores.notna().any(axis=1)
        if is_partial.any() or scores.shape[1] != outputs or model == "loaded":
            raise InputError(f"The baseline '{model}' needs a name of its own, and a score for each of the outputs.")
        forecast = None
        if outputs > 1 and "probability" in rows and rows["probability"].notna().all():
            forecast = rows.pivot_table("probability", "patient_id", "output").reindex(patient_ids).to_numpy()
        predictions[str(model)] = Prediction(scores.to_numpy(), forecast)
    return predictions


def load_outputs(
    workspace: Workspace,
    cohort_name: str,
    items: Sequence[Any],
    held_out: str,
    outcome_name: str | None,
    options: ImportOptions,
    progress: Progress,
) -> Run:
    """Each item is a path, a DataFrame or an AnnData. Clusters and a map are computed where they are not given."""
    if held_out not in HELD_OUT:
        raise InputError(f"Say whether the outputs were held out with one of {some(HELD_OUT)}, not '{held_out}'.")
    cohort = workspace.cohort(cohort_name)
    info = cohort.outcome_info(outcome_name) if cohort.outcomes or outcome_name else None
    progress(0, "Reading outputs")
    digest, outputs = cohort.digest, read_outputs(items, cohort, (info and info.classes) or [], options)
    patients = _patients(outputs, cohort)
    own, times = _prediction(patients)
    if info and own and (len(info.classes or ()) > 2) != (own.score.shape[1] > 1):
        raise InputError(
            f"'{info.name}' has over two classes, so each needs a column score_<class> or probability_<class>."
        )
    if info and info.classes and len(times):
        raise InputError(f"Predicted survival was given, but '{info.name}' is a class outcome.")
    if info and not len(times) and len((known := cohort.outcome(info, patients.index))[0]):
        times = time_grid(known[1], info.unit)
    predictions = {"loaded": own} if own else {}
    if own and "baselines" in outputs.tables:
        predictions |= _baselines(outputs.tables["baselines"], patients.index, own.score.shape[1])

    embedding, has_map = patients.filter(regex="^embedding_").to_numpy(), {"umap_1", "umap_2"} <= set(patients)
    kept = patients.filter(["fold", "reference", "cluster", *(["umap_1", "umap_2"] if has_map else [])])
    if "fold" in kept and kept["fold"].dropna().str.fullmatch(r"\d{1,9}").all():
        kept = kept.astype({"fold": "Int64"})
    space = embedding if embedding.size else kept.filter(like="umap").to_numpy()
    if space.size and len(patients) >= MIN_MAPPED and not (has_map and "cluster" in kept):
        progress(0.3, "Mapping patients")
        score = own.score[:, -1] if own else None
        computed = map_columns(*map_patients(space, score, _DEFAULTS.resolution, _DEFAULTS.seed))
        kept = kept.assign(**{name: values for name, values in computed.items() if name not in kept})
    progress(0.6, "Matching cells")
    tables = {}
    if "edges" not in outputs.tables and "importance" not in outputs.tables.get("cells", ["importance"]):
        outputs.notes.append("No importance was given, so the size of each contribution stands for it.")
    if "feature_masks" in outputs.tables:
        tables["feature_masks"] = outputs.tables["feature_masks"][["patient_id", "feature", "mask"]]
    meta = {"title": f"{info.name}, loaded" if info else "loaded", "kind": "loaded", "model": "loaded"}
    results = Results(
        cohort=cohort,
        cohort_digest=digest,
        info=info,
        held_out=HELD_OUT[held_out],
        meta=meta | {"notes": outputs.notes, "classes": info and info.classes, "unit": info and info.unit},
        patients=kept,
        predictions=predictions,
        times=times,
        embedding=embedding if embedding.size else None,
        tables=tables,
        explanations=_explanations(outputs, cohort, patients.index),
    )
    return write_run(workspace, results)
