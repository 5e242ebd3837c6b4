"""Another pipeline's outputs. Each table is recognised by its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from scipy import sparse

from stratascope.errors import InputError, some
from stratascope.readers.column_names import PATIENT_NAMES, SAMPLE_NAMES
from stratascope.readers.limits import MAX_WHOLE_VALUES, refuse_over
from stratascope.readers.matching import respelt
from stratascope.readers.options import ImportOptions
from stratascope.readers.tables import PARQUET, as_text, check_parquet, read_table, reading, spreadsheet_safe
from stratascope.readers.values import columns_like, decimal_mark, key, present, to_numbers
from stratascope.store.cohort import Cohort

_NAMES = {
    "score": ("score", "risk(score)?|loghazard|prediction"),
    "cluster": ("cluster", "leiden|louvain"),
    "fold": ("fold",),
    "reference": ("reference",),
    "umap_1": ("umap[1x]",),
    "umap_2": ("umap[2y]",),
    "probability": ("prob(ability)?", "(predicted)?survival(probability)?"),
    "time": ("time",),
    "cell_id": ("cell(id)?", "object(id)?"),
    "importance": ("(cell|edge|node)?importance", "mask"),
    "contribution": ("contribution",),
    "source": ("source",),
    "target": ("target",),
    "model": ("model",),
    "output": ("output",),
    "feature": ("feature",),
}
_VALUES_AT_ONCE = 500_000
_EMBEDDING = r"(emb(ed(ding)?)?|dim|latent|pc|z|e)?\d+"


@dataclass
class Outputs:
    """Ids are the cohort's own. Class columns are numbered as in a run."""

    patients: list[pd.DataFrame] = field(default_factory=list)  # each indexed by patient id
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # survival, baselines, feature_masks, cells, edges
    notes: list[str] = field(default_factory=list)


def _from_anndata(data: Any) -> Iterator[pd.DataFrame]:
    obs = data.obs.reset_index(drop=True)
    if columns_like(_NAMES["importance"] + _NAMES["contribution"], obs):
        yield obs
        if "edge_importance" in data.obsp:
            both = sparse.coo_array(data.obsp["edge_importance"])
            ids, image = obs[columns_like(_NAMES["cell_id"], obs)[0]].to_numpy(), columns_like(SAMPLE_NAMES, obs)[0]
            ends = {"source": ids[both.row], "target": ids[both.col], "importance": both.data}
            yield pd.DataFrame({"sample_id": obs[image].to_numpy()[both.row], **ends})
        return
    if not columns_like([*PATIENT_NAMES, *SAMPLE_NAMES], obs):
        obs.insert(0, "id", data.obs_names)
    others = [name for name in data.obsm if name not in ("X_umap", "survival")]
    if len(others) > 1 and "X_embedding" not in others:
        raise InputError(f"Any of {some(others)} may be the embedding. Name the right one 'X_embedding' in obsm.")
    embedding = data.obsm["X_embedding" if "X_embedding" in others else others[0]] if others else None
    if embedding is None and "stratascope" not in data.uns and data.n_vars:
        refuse_over(data.n_obs * data.n_vars, MAX_WHOLE_VALUES, "values", "The embedding in X")
        embedding = data.to_memory().to_df()
    for name, values in (("umap", data.obsm.get("X_umap")), ("embedding", embedding)):
        if values is not None:
            obs = obs.assign(**{f"{name}_{n + 1}": column for n, column in enumerate(np.asarray(values).T)})
    if "survival" in data.obsm:
        obs = obs.join(data.obsm["survival"].reset_index(drop=True).add_prefix("survival_"))
    yield obs
    yield from (data.uns[name] for name in ("baselines", "feature_masks") if name in data.uns)


def _frames(item: Any, options: ImportOptions) -> Iterator[pd.DataFrame]:
    if isinstance(item, pd.DataFrame):
        yield item.reset_index(drop=item.index.name is None or item.index.name in item).rename(columns=str)
    elif not isinstance(item, str | Path):
        yield from _from_anndata(item)
    elif (path := Path(item)).suffix.lower() in (".h5ad", *PARQUET):
        from anndata import read_h5ad

        with reading(path):
            if path.suffix.lower() != ".h5ad":
                check_parquet(path)
            opened = read_h5ad(path, backed="r") if path.suffix.lower() == ".h5ad" else pd.read_parquet(path)
        yield from _frames(opened, options)
    else:
        yield read_table(path, encoding=options.encoding, sheet=options.sheet, dtype="string[pyarrow]")


class _Table:
    def __init__(
        self, frame: pd.DataFrame, name: str, cohort: Cohort, options: ImportOptions, notes: list[str]
    ) -> None:
        self.frame, self.name, self.cohort, self.options, self.notes = frame, name, cohort, options, notes
        self.found = {role: columns[0] for role, names in _NAMES.items() if (columns := columns_like(names, frame))}

    def texts(self, column: str) -> pd.Series:
        codes, values = pd.factorize(self.frame[column], use_na_sentinel=False)
        return as_text(pd.DataFrame({column: values})).iloc[codes, 0].set_axis(self.frame.index)

    def numbers(self, columns: dict[str, str]) -> pd.DataFrame:
        """These columns under new names."""
        table = self.frame[list(columns.values())].set_axis(list(columns), axis=1)
        first = table.head(1000).select_dtypes(exclude=["number", "bool"]).astype("string").astype(object)
        decimal = decimal_mark(first.apply(present).stack(), self.options.decimal, self.name)
        step = _VALUES_AT_ONCE // max(len(columns), 1) + 1
        return pd.concat(
            self._parsed(table[at : at + step].copy(), columns, decimal) for at in range(0, len(table), step)
        )

    def _parsed(self, table: pd.DataFrame, columns: dict[str, str], decimal: str) -> pd.DataFrame:
        texts = table.select_dtypes(exclude=["number", "bool"]).astype("string").astype(object).apply(present)
        for name, values in texts.items():
            table[name] = to_numbers(values, decimal)
            if len(unread := values[values.notna() & table[name].isna()]):
                raise InputError(
                    f"In '{self.name}', the column '{columns[name]}' holds '{unread.iat[0]}', which is not a number."
                )
        return table.astype(float).replace([np.inf, -np.inf], np.nan)

    def roles(self, *wanted: str) -> dict[str, str]:
        return {role: self.found[role] for role in wanted if role in self.found}

    def by_class(self, prefix: str, classes: Sequence[str]) -> dict[str, str]:
        by_name = {column.casefold(): column for column in self.frame}
        found = {f"{prefix}_{n}": by_name.get(f"{prefix}_{name}".casefold()) for n, name in enumerate(classes)}
        return {name: column for name, column in found.items() if column} if all(found.values()) else {}

    def _lookup(self, column: str, to: pd.Series, what: str) -> pd.Series:
        """Ids to the cohort's, also where a spreadsheet export has put an apostrophe before them."""
        ids = self.texts(column)
        ids = ids.replace(respelt(ids, to.index))
        found = ids.map(dict(zip(spreadsheet_safe(to.index.to_series()), to, strict=True)) | to.to_dict())
        if found.isna().all():
            raise InputError(
                f"No {what} of '{self.name}' is in the cohort: it has {some(ids.unique(), 3)}, and the cohort "
                f"{some(to.index, 3)}."
            )
        if found.isna().any():
            note = f"Left out of '{self.name}', as not in the cohort: {some(ids[found.isna()].unique())}."
            self.notes += [note] if note not in self.notes else []
        return found

    def samples(self) -> pd.Series:
        if not (columns := columns_like(SAMPLE_NAMES, self.frame)):
            raise InputError(f"'{self.name}' is about cells, so it needs a sample_id column.")
        return self._lookup(columns[0], self.cohort.samples.reset_index().set_index("sample_id")["sample"], "image")

    @property
    def names_its_model(self) -> bool:
        """Whether it has a model's name and scores, and none of the outputs that only a run has."""
        own_roles = {"cluster", "reference", "umap_1", "cell_id", "source"} & self.found.keys()
        embedded = any(re.fullmatch(_EMBEDDING, key(column)) for column in self.frame)
        return {"model", "score"} <= self.found.keys() and not own_roles and not embedded

    def patient_ids(self) -> tuple[pd.Series, bool]:
        """Each row's patient, and whether the rows are images."""
        patients, images = columns_like(PATIENT_NAMES, self.frame), columns_like(SAMPLE_NAMES, self.frame)
        column = next(iter(patients or images or columns_like(["id", "unnamed1", "index"], self.frame)), None)
        if column is None:
            raise InputError(f"'{self.name}' needs a patient_id or sample_id column. It has {some(self.frame)}.")
        own, of_image = self.cohort.clinical.index.to_series(), self.cohort.samples.set_index("sample_id")["patient_id"]
        ids = self.texts(column)
        if not patients and ids.isin(of_image.index).sum() > (0 if images else ids.isin(own).sum()):
            return self._lookup(column, of_image, "image"), True
        return self._lookup(column, own, "patient"), bool(images)


def _patient_tables(table: _Table, classes: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    ids, by_image = table.patient_ids()
    found = table.found
    if {"feature", "importance"} <= found.keys():
        yield (
            "feature_masks",
            table.numbers({"mask": found["importance"]}).assign(feature=table.texts(found["feature"]), patient_id=ids),
        )
        return
    if {"time", "probability"} <= found.keys() and not classes and ids.duplicated().any():
        yield "survival", table.numbers(table.roles("time", "probability")).assign(patient_id=ids)
        return
    if wide := {m[1]: column for column in table.frame if (m := re.fullmatch(r"(?i)survival[_ ](\d+\.?\d*)", column))}:
        long = table.numbers(wide).assign(patient_id=ids).melt("patient_id", var_name="time", value_name="probability")
        yield "survival", long.astype({"time": float})
    columns = table.roles("score", "reference", "umap_1", "umap_2", *(["probability"] if len(classes) == 2 else []))
    columns |= table.by_class("score", classes if len(classes) > 2 else ()) | table.by_class("probability", classes)
    embedding = natsorted(column for column in table.frame if re.fullmatch(_EMBEDDING, key(column)))
    numbers = table.numbers(columns | {f"embedding_{n + 1}": column for n, column in enumerate(embedding)})
    labels = pd.DataFrame(
        {role: table.texts(column) for role, column in table.roles("cluster", "fold").items()}, ids.index
    )
    if numbers.columns.empty and labels.columns.empty and not wide:
        raise InputError(
            f"'{table.name}' has no column of outputs, such as score, cluster or embedding_1. It has "
            f"{some(table.frame)}."
        )
    if len(repeated := ids.dropna()[ids.dropna().duplicated()]):
        if not by_image or (labels.groupby(ids).nunique() > 1).any(axis=None):
            raise InputError(
                f"'{table.name}' has rows that repeat or disagree for the patient {some(repeated.unique())}."
            )
        table.notes.append(f"'{table.name}' has a row an image, so each patient takes the mean of their images.")
    yield "patients", numbers.groupby(ids).mean().join(labels.groupby(ids).first())


def _tables(table: _Table, classes: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    found = table.found
    if {"source", "target", "importance"} <= found.keys():
        ends = {end: table.texts(found[end]) for end in ("source", "target")}
        yield "edges", table.numbers(table.roles("importance")).assign(sample=table.samples(), **ends)
    elif "cell_id" in found:
        columns = table.roles("importance", "contribution") | table.by_class(
            "contribution", classes if len(classes) > 2 else ()
        )
        if not columns:
            raise InputError(f"'{table.name}' is about cells, but has no importance or contribution column.")
        yield "cells", table.numbers(columns).assign(sample=table.samples(), cell_id=table.texts(found["cell_id"]))
    else:
        yield from _patient_tables(table, classes)


def _keep(outputs: Outputs, kind: str, table: pd.DataFrame) -> None:
    if kind == "patients":
        outputs.patients.append(table)
    else:
        matched = table.dropna(subset="sample" if "sample" in table else "patient_id")
        outputs.tables[kind] = pd.concat([outputs.tables.get(kind), matched], ignore_index=True)


def _has_column(outputs: Outputs, start: str) -> bool:
    return any(column.startswith(start) for table in outputs.patients for column in table)


def _keep_named_models(outputs: Outputs, tables: list[_Table], classes: Sequence[str]) -> None:
    """Where no other table has the run's scores, the only one with one model a patient does. The rest are baselines."""
    named = {
        table: pd.DataFrame({"model": table.texts(table.found["model"]), "patient_id": table.patient_ids()[0]})
        for table in tables
    }
    lone = [table for table in tables if named[table].groupby("patient_id")["model"].nunique().max() <= 1]
    if len(lone) == 1 and not _has_column(outputs, "score"):
        del named[lone[0]]
        for kind, part in _patient_tables(lone[0], classes):
            _keep(outputs, kind, part)
    for table, rows in named.items():
        _keep(outputs, "baselines", table.numbers(table.roles("output", "score", "probability")).assign(**rows))
    if named and not (_has_column(outputs, "score") or _has_column(outputs, "prob") or "survival" in outputs.tables):
        raise InputError(
            f"There are scores of {some(outputs.tables['baselines']['model'].unique())}, and nothing says which model "
            "the run is of. Give its scores in a table with no 'model' column; the rest are then its baselines."
        )


def read_outputs(items: Sequence[Any], cohort: Cohort, classes: Sequence[str], options: ImportOptions) -> Outputs:
    """Each item is a path, a DataFrame or an AnnData."""
    outputs, of_named_models = Outputs(), []
    for number, item in enumerate(items, 1):
        name = Path(item).name if isinstance(item, str | Path) else f"table {number}"
        for frame in _frames(item, options):
            if not len(frame):
                raise InputError(f"'{name}' has no rows below its header.")
            if (table := _Table(frame, name, cohort, options, outputs.notes)).names_its_model:
                of_named_models.append(table)
                continue
            for kind, part in _tables(table, classes):
                _keep(outputs, kind, part)
    _keep_named_models(outputs, of_named_models, classes)
    return outputs
