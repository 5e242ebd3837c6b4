"""A cohort and its runs as they may leave the workspace: a folder of Parquet tables, and their descriptions.

Only what `store/tables.py` marks as shared travels, and only the descriptions that are named here. So nothing added
later leaks by default.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratascope.data.arrays import from_bytes, to_bytes
from stratascope.data.cautions import Caution
from stratascope.errors import InputError, counted, some
from stratascope.readers.values import need_column
from stratascope.settings import ENCODER_PRESETS, ShareOptions
from stratascope.sharing.pseudonyms import check_columns, keep_key, keyed, pseudonyms, real_ids
from stratascope.store.cohort import Cohort
from stratascope.store.copying import Renumbering
from stratascope.store.database import Database, writer_in
from stratascope.store.derived import CellClusters, Derived, Measurements, PatientMap, Screen, measuring_key
from stratascope.store.preferences import preferences_of
from stratascope.store.run import Run, StoredRun, reads_covariates, subgroup_analysis
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.tables import Column, Sharing

_PSEUDONYM_KINDS = {Column.PATIENT_ID: "patient", Column.SAMPLE_ID: "sample", Column.BATCH: "batch"}
_META = (
    *("markers", "cell_types", "missing_values", "simulated", "kind", "model", "classes", "unit", "held_out"),
    *("horizon", "versions", "genes", "hold_out", "silhouette", "column", "value", "tests", "risk_column"),
    *("panel", "variable_markers"),
    *("free_of_copies", "cohort_version", "populations", "remarks", "thresholds", "measurements", "design"),
)


@dataclass(frozen=True)
class Contents:
    parts: dict[str, dict[str, Any]]  # by folder, such as 'cohort' or 'run-1/evidence': the description
    notes: list[str]  # for the sender
    sample_names: pd.Series


class _Copy:
    def __init__(self, cohort: Cohort | Sections, results: Sequence[Database], options: ShareOptions) -> None:
        self.cohort, self.options = cohort, options
        self.outcomes, self.columns = self._chosen(cohort, results) if isinstance(cohort, Cohort) else ([], [])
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

    def _chosen(self, cohort: Cohort, results: Sequence[Database]) -> tuple[list[str], list[str]]:
        """By default the outcomes that the runs and screens are about. A class outcome's column goes with it."""
        studied = [result.meta["outcome"]["name"] for result in results if result.meta["outcome"]]
        wanted = self.options.outcomes or (studied if results else cohort.outcomes)
        infos = {info.name: info for info in map(cohort.outcome_info, wanted)}
        columns = [need_column(name, cohort.clinical, "The clinical table") for name in self.options.columns]
        if not self.options.keep_ids:
            for version in map(cohort.at, range(cohort.version + 1)):
                check_columns(version, [name for name in columns if name in version.clinical])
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
        old = source.own_meta
        meta = {key: old[key] for key in _META if key in old}
        meta["tables"] = [
            name for name, spec in source.TABLES.items() if source.has(name) and spec.sharing is not Sharing.NEVER
        ]
        meta["notes"] = old.get("notes", []) if self.options.keep_ids else []
        if "warnings" in old:
            cautions = map(Caution.from_json, old["warnings"])
            sent = cautions if self.options.keep_ids else filter(None, map(Caution.anonymous, cautions))
            meta["warnings"] = [caution.to_json() for caution in sent]
        if "covariates" in old or isinstance(source, Run):
            covariates = self._covariates(source)
            meta["covariates"] = [name for name in covariates if name in self.columns]
            meta["unsent_covariates"] = old.get("unsent_covariates", 0) + len(covariates) - len(meta["covariates"])
        if isinstance(self.cohort, Cohort) and "outcomes" in old:
            meta["survival_columns"] = [name for name in self.columns if name in self.cohort.survival_columns]
            meta["outcomes"] = [self._outcome(info) for info in old["outcomes"] if info["name"] in self.outcomes]
        if isinstance(source, Cohort):
            meta["left_out_unsent"] = old.get("left_out_unsent", False) or not self.options.keep_ids
            meta["preferences"] = asdict(preferences_of(source))
        if "outcome" in old:
            meta["outcome"] = old["outcome"] and self._outcome(old["outcome"])
        if "settings" in old:
            meta["settings"] = self._settings(old["settings"])
        if "source" in old:
            meta["source"] = {"signal": old["source"]["signal"]}
        if isinstance(source, StoredRun):
            about = "expression" if isinstance(source, ExpressionRun) else (old["outcome"] or {}).get("name", "scores")
            meta["title"] = source.title if self.options.keep_ids else f"{about}, {old['kind']}"
        return meta

    def _weights(self, stored: bytes) -> bytes:
        arrays, notes = from_bytes(stored)
        return to_bytes(arrays, notes | {"settings": self._settings(notes["settings"])})

    def table(self, source: Database, name: str) -> pd.DataFrame:
        """A small table as it may travel, column by column as its spec says."""
        table, spec = source.table(name), source.TABLES[name]
        if spec.sharing is Sharing.WITH_REAL_IDS and not self.options.keep_ids:
            table = table[:0].astype("string")
        if name == "baselines" and not set(self._covariates(source)) <= set(self.columns):
            table = table[~reads_covariates(table["model"])]  # a score of one covariate gives that column away
        kinds = {column: spec.kind_of(column) for column in table}
        for column in (column for column, kind in kinds.items() if kind is Column.PATIENT_ID):
            table = table.iloc[np.argsort(self.rank[table[column]].to_numpy(), kind="stable")]
        for column, kind in kinds.items():
            if kind is None or (kind is Column.CLINICAL and column not in self.columns):
                table = table.drop(columns=column)
            elif kind is Column.OUTCOME:
                table = table[table[column].isin(self.outcomes)]
            elif kind is Column.FILE:
                table = table.assign(**{column: "not-sent"})
            elif kind is Column.WEIGHTS:
                table = table.assign(**{column: table[column].map(self._weights)})
            elif kind is Column.SAMPLE:
                numbers = table[column].map(self.samples.set_index("old")["new"])
                table = table.assign(**{column: numbers}).sort_values(column, kind="stable")
            elif kind in _PSEUDONYM_KINDS:
                table = table.assign(**{column: table[column].map(self.names[_PSEUDONYM_KINDS[kind]]).astype("string")})
        return table

    def analyses(self, run: StoredRun) -> dict[str, Database]:
        found = {name: one for name in ("evidence", "enrichment") if (one := run.analysis(name))}
        subgroups = (
            [one for one in run.subgroups() if one.meta["column"] in self.columns] if isinstance(run, Run) else []
        )
        return found | {subgroup_analysis(one.meta["column"], one.meta["value"]): one for one in subgroups}


def _derived(cohort: Cohort, screens: Sequence[Screen]) -> list[Derived]:
    """The screens, their measurements and the present ones with their maps, and the clusters of cells."""
    keys = dict.fromkeys([measuring_key(cohort), *(screen.meta["measurements"] for screen in screens)])
    measured = [kind.find(cohort, key) for key in keys for kind in (Measurements, PatientMap)]
    return [*filter(None, measured), *screens, *CellClusters.all_of(cohort)]


def write_contents(
    cohort: Cohort | Sections,
    runs: Sequence[StoredRun],
    screens: Sequence[Screen],
    options: ShareOptions,
    folder: Path,
    cells_of: pd.Index | None = None,
) -> Contents:
    """`runs` come oldest first. With `cells_of`, the cells of other samples are left out."""
    if isinstance(cohort, Sections) and (options.columns or options.outcomes):
        raise InputError("A cohort of sections has no outcomes or clinical columns to choose from.")
    copy, parts = _Copy(cohort, [*runs, *screens], options), {}
    screens = [screen for screen in screens if screen.info.name in copy.outcomes]
    kept = [run for run in runs if not run.meta.get("outcome") or run.meta["outcome"]["name"] in copy.outcomes]
    sources: dict[str, Database] = {"cohort": cohort}
    if isinstance(cohort, Cohort):
        sources = {"cohort": cohort.at(0)} | {f"addition-{n}": one for n, one in enumerate(cohort.additions, 1)}
        sources |= {one.path.stem: one for one in _derived(cohort, screens)}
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
                if large and source.TABLES[name].is_by_cell:
                    large.copy(source, name, folder / part / f"{name}.parquet")
                else:
                    copy.table(source, name).to_parquet(
                        folder / part / f"{name}.parquet", index=False, compression="zstd"
                    )
    if isinstance(cohort, Cohort):
        parts["cohort"]["unsent_screens"] = Screen.count(cohort) - len(screens)
    screened = f" and {counted(len(screens), 'screen')}" if screens else ""
    notes = [
        f"It holds {counted(len(kept), 'run')}{screened} of '{cohort.name}'"
        + (f", and leaves out {len(runs) - len(kept)} of other outcomes" if len(kept) < len(runs) else "")
        + f". Outcomes: {some(copy.outcomes, 99) or 'none'}. Clinical columns: {some(copy.columns, 99) or 'none'}.",
        "It holds the real ids." if options.keep_ids else f"Ids are pseudonyms. {keep_key(cohort)}",
    ]
    return Contents(parts, notes, copy.names["sample"])
