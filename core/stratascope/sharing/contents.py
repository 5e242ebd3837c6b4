"""A cohort and its runs as they may leave the workspace: a folder of Parquet tables, and their descriptions.

Only the tables and descriptions that are named here travel, so that nothing added later leaks by default.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from stratascope.errors import InputError, counted, some
from stratascope.readers.values import need_column
from stratascope.settings import ENCODER_PRESETS, ShareOptions
from stratascope.sharing.pseudonyms import check_columns, keep_key, keyed, pseudonyms, real_ids
from stratascope.store.cohort import Cohort
from stratascope.store.copying import Renumbering
from stratascope.store.database import Database, writer_in
from stratascope.store.run import CLINICAL_MODELS, Run, StoredRun, subgroup_analysis
from stratascope.store.sections import ExpressionRun, Sections

_TABLES = {
    *("patients", "outcomes", "samples", "cells", "left_out", "sections", "spots", "payloads"),
    *("embedding", "survival", "baselines", "metrics", "differences", "edges", "regions", "cuts", "profiles"),
    *("feature_masks", "models", "curves", "blend", "repeats", "inputs", "backdrop", "shift", "calibration"),
    *("mlp", "removal", "crops", "batches", "refits", "enrichment"),
    *("estimates", "scores", "genes", "reliability", "coverage", "risk", "by_kind", "markers", "gene_edges", "layers"),
}
_META = (
    *("markers", "cell_types", "missing_values", "simulated", "kind", "model", "classes", "unit", "held_out"),
    *("horizon", "versions", "genes", "hold_out", "silhouette", "column", "value", "tests", "risk_column"),
    "free_of_copies",
)
# Warnings name patients, but their gist must go with the run.
_GISTS = {
    "unlike the training": "Some of this tissue is unlike the training data.",
    "never saw the cell type": "The model never saw some of these cell types.",
    "leaking": "LEAKING: held-out spots took their domains from their own expression.",
    "too coarse": "Some images are too coarse to show cells.",
}


@dataclass(frozen=True)
class Contents:
    parts: dict[str, dict[str, Any]]  # by folder, such as 'cohort' or 'run-1/evidence': the description
    notes: list[str]  # for the sender
    sample_names: pd.Series


class _Copy:
    def __init__(self, cohort: Cohort | Sections, runs: Sequence[StoredRun], options: ShareOptions) -> None:
        self.cohort, self.options = cohort, options
        self.outcomes, self.columns = self._chosen(cohort, runs) if isinstance(cohort, Cohort) else ([], [])
        samples = (
            cohort.samples
            if isinstance(cohort, Cohort)
            else cohort.sections.rename(columns={"section_id": "sample_id"})
        )
        self.names = {
            kind: pd.Series(list(own), list(own), object) if options.keep_ids else pseudonyms(cohort, kind, own)
            for kind, own in real_ids(cohort).items()
        }
        named = self.names["patient"]
        self.rank = pd.Series(range(len(named)), (named if options.keep_ids else named.sort_values()).index)
        order = samples.assign(
            rank=samples["patient_id"].map(self.rank), name=samples["sample_id"].map(self.names["sample"])
        )
        order = order if options.keep_ids else order.sort_values(["rank", "name"])
        self.samples = pd.DataFrame(
            {"old": order.index, "new": np.arange(len(order), dtype=np.int32), "name": order["name"].array}
        )

    def _chosen(self, cohort: Cohort, runs: Sequence[StoredRun]) -> tuple[list[str], list[str]]:
        """By default the outcomes that the runs are about. A class outcome is a column, which goes with it."""
        modelled = [run.meta["outcome"]["name"] for run in runs if run.meta["outcome"]]
        wanted = self.options.outcomes or (modelled if runs else cohort.outcomes)
        infos = {info.name: info for info in map(cohort.outcome_info, wanted)}
        columns = [need_column(name, cohort.clinical, "The clinical table") for name in self.options.columns]
        if not self.options.keep_ids:
            check_columns(cohort, columns)
        columns += [name for info in infos.values() if info.classes for name in info.columns]
        return list(infos), [name for name in cohort.clinical if name in columns]

    def _outcome(self, info: dict[str, Any]) -> dict[str, Any]:
        return info | {"columns": [name for name in info["columns"] if name in self.columns]}

    def _settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Without the names of files and of columns that stay behind."""
        own: dict[str, Any] = {key: None for key in ("string", "covariates", "fold_column") if key in settings}
        if settings.get("fold_column") in self.columns:
            del own["fold_column"]
        if (encoder := settings.get("encoder")) and encoder not in ENCODER_PRESETS.values():
            own["encoder"] = Path(encoder).name if Path(encoder).is_absolute() or Path(encoder).exists() else encoder
        return settings | own

    def _covariates(self, source: Database) -> list[str]:
        """Those of a cohort, or those that a run or its evaluation was measured against."""
        return source.covariates_of(source) if isinstance(source, Run) else source.meta.get("covariates", [])

    def meta(self, source: Database) -> dict[str, Any]:
        old = source.meta
        meta = {key: old[key] for key in _META if key in old} | {"tables": [n for n in old["tables"] if n in _TABLES]}
        meta |= {key: old[key] if self.options.keep_ids else [] for key in ("notes", "warnings") if key in old}
        covariates = self._covariates(source)
        meta["covariates"] = [name for name in covariates if name in self.columns]
        meta["unsent_covariates"] = old.get("unsent_covariates", 0) + len(covariates) - len(meta["covariates"])
        if isinstance(source, Cohort):
            meta["survival_columns"] = [name for name in self.columns if name in source.survival_columns]
            meta["left_out_unsent"] = old.get("left_out_unsent", False) or not self.options.keep_ids
            meta["outcomes"] = [self._outcome(info) for info in old["outcomes"] if info["name"] in self.outcomes]
        if "outcome" in old:
            meta["outcome"] = old["outcome"] and self._outcome(old["outcome"])
        if "settings" in old:
            meta["settings"] = self._settings(old["settings"])
        if "source" in old:
            meta["source"] = {"signal": old["source"]["signal"]}
        if isinstance(source, StoredRun):
            about = "expression" if isinstance(source, ExpressionRun) else (old["outcome"] or {}).get("name", "scores")
            meta["title"] = source.title if self.options.keep_ids else f"{about}, {old['kind']}"
            if not self.options.keep_ids:
                meta["warnings"] = [
                    _GISTS[words] for words in _GISTS if words in " ".join(old.get("warnings", [])).lower()
                ]
        return meta

    def _models(self, run: StoredRun, models: pd.DataFrame) -> pd.DataFrame:
        """A model lists its training patients' inner scores in the order of the patients, which changes."""
        stored = []
        for number, weights in enumerate(models["weights"], 1):
            arrays = load(bytes(weights))
            notes = json.loads(arrays["notes/json"].tobytes())
            if isinstance(run, Run):
                trained_on = run.with_outcome()[0].loc[lambda rows, fold=number: rows["fold"] != fold].index
                arrays["model/unseen_parts"] = arrays["model/unseen_parts"][
                    np.argsort(self.rank[trained_on].to_numpy())
                ]
            notes = (
                self._settings(notes)
                if isinstance(run, Run)
                else notes | {"settings": self._settings(notes["settings"])}
            )
            stored.append(save(arrays | {"notes/json": np.frombuffer(json.dumps(notes).encode(), np.uint8)}))
        return models.assign(weights=stored)

    def table(self, source: Database, name: str) -> pd.DataFrame:
        table = source.table(name)
        if source is self.cohort and name == "patients":
            table = table[["patient_id", *self.columns]]
        elif name == "outcomes":
            table = table[table["outcome"].isin(self.outcomes)]
        elif name == "left_out" and not self.options.keep_ids:
            table = table[:0].astype("string")
        elif name == "backdrop":
            table = table.sort_values(["umap_1", "umap_2"])
        elif name == "models" and isinstance(source, StoredRun):
            table = self._models(source, table)
        elif name == "sections":
            table = table.assign(image="not-sent")
        elif name == "baselines" and not set(self._covariates(source)) <= set(self.columns):
            table = table[~table["model"].isin(CLINICAL_MODELS)]  # a score of one covariate gives that column away
        if "patient_id" in table:
            table = table.iloc[np.argsort(self.rank[table["patient_id"]].to_numpy(), kind="stable")]
        kinds = {"patient_id": "patient", "sample_id": "sample", "section_id": "sample", "batch": "batch"}
        ours = ["patient_id"] if name == "patients" else list(table)  # the other clinical columns are the user's
        table = table.assign(
            **{own: table[own].map(self.names[kinds[own]]).astype("string") for own in ours if own in kinds}
        )
        for key in {"sample", "section"} & set(ours):
            table = table.assign(**{key: table[key].map(self.samples.set_index("old")["new"])}).sort_values(
                key, kind="stable"
            )
        return table

    def analyses(self, run: StoredRun) -> dict[str, Database]:
        found = {name: one for name in ("evidence", "enrichment") if (one := run.analysis(name))}
        subgroups = (
            [one for one in run.subgroups() if one.meta["column"] in self.columns] if isinstance(run, Run) else []
        )
        return found | {subgroup_analysis(one.meta["column"], one.meta["value"]): one for one in subgroups}


def write_contents(
    cohort: Cohort | Sections,
    runs: Sequence[StoredRun],
    options: ShareOptions,
    folder: Path,
    cells_of: pd.Index | None = None,
) -> Contents:
    """`runs` come oldest first. With `cells_of`, the cells of other samples are left out."""
    if isinstance(cohort, Sections) and (options.columns or options.outcomes):
        raise InputError("A cohort of sections has no outcomes or clinical columns to choose from.")
    copy, parts = _Copy(cohort, runs, options), {}
    kept = [run for run in runs if not run.meta.get("outcome") or run.meta["outcome"]["name"] in copy.outcomes]
    sources: dict[str, Database] = {"cohort": cohort}
    for number, run in enumerate(kept, 1):
        sources |= {f"run-{number}/{name}": one for name, one in {"run": run, **copy.analyses(run)}.items()}
    with writer_in(folder) as writer:
        samples = copy.samples if cells_of is None else copy.samples[copy.samples["old"].isin(cells_of)]
        salt = None if options.keep_ids else keyed(cohort, "cells")
        large = Renumbering(writer, cohort, samples, salt) if len(copy.samples) else None
        for part, source in sources.items():
            (folder / part).mkdir(parents=True)
            parts[part] = copy.meta(source)
            for name in parts[part]["tables"]:
                if large and large.is_large(name):
                    large.copy(source, name, folder / part / f"{name}.parquet")
                else:
                    copy.table(source, name).to_parquet(
                        folder / part / f"{name}.parquet", index=False, compression="zstd"
                    )
    notes = [
        f"It holds {counted(len(kept), 'run')} of '{cohort.name}'"
        + f", and leaves out {len(runs) - len(kept)} of other outcomes" * (len(kept) < len(runs))
        + f". Outcomes: {some(copy.outcomes, 99) or 'none'}. Clinical columns: {some(copy.columns, 99) or 'none'}.",
        "It holds the real ids." if options.keep_ids else f"Ids are pseudonyms. {keep_key(cohort)}",
    ]
    return Contents(parts, notes, copy.names["sample"])
