"""The Python API. The command line and the dashboard's jobs go through it too."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers import importing
from stratascope.readers.options import ImportOptions
from stratascope.settings import EvaluateSettings, Progress, TrainSettings
from stratascope.store.workspace import Workspace
from stratascope.workflows import exporting

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["EvaluateSettings", "ImportOptions", "InputError", "Study", "TrainSettings"]
Data: TypeAlias = "str | Path | pd.DataFrame | AnnData"


def _as_list(data: "Data | Sequence[Data]") -> "list[Data]":
    return list(data) if isinstance(data, list | tuple) else [data]


class Study:
    """A workspace of cohorts and runs. Where `run` is not given, the cohort's newest is meant.

    Workflows that need torch or scanpy are imported on use, since those take seconds to load.
    """

    def __init__(self, workspace: str | Path | None = None, progress: Progress = lambda share, message: None) -> None:
        self.workspace, self._progress = Workspace.at(workspace), progress

    def import_cohort(
        self,
        name: str,
        cells: "Data | Sequence[Data]",
        clinical: str | Path | pd.DataFrame | None = None,
        options: ImportOptions | None = None,
    ) -> list[str]:
        """Returns what was matched and what was left out, and any warnings."""
        cohort = importing.import_cohort(self.workspace, name, _as_list(cells), clinical, options or ImportOptions())
        return cohort.meta["notes"] + [f"Warning: {warning}" for warning in cohort.meta["warnings"]]

    def train(
        self,
        cohort: str,
        outcome: str | None = None,
        settings: TrainSettings | None = None,
        *,
        keep_in: Path | None = None,
    ) -> str:
        """Returns the run's id. Finished folds are kept in `keep_in`, for the same call to go on from."""
        from stratascope.workflows.training import train

        return train(self.workspace, cohort, outcome, settings or TrainSettings(), self._progress, keep_in).id

    def evaluate(self, cohort: str, settings: EvaluateSettings | None = None, *, run: str | None = None) -> str:
        from stratascope.workflows.evidence import evaluate

        return evaluate(self.workspace.trained_run(cohort, run), settings or EvaluateSettings(), self._progress).id

    def predict(self, cohort: str, trained_on: str, *, outcome: str | None = None, run: str | None = None) -> str:
        """Apply a run of the cohort `trained_on`. Returns the id of a new run of `cohort`."""
        from stratascope.workflows.predicting import predict

        return predict(self.workspace, self.workspace.trained_run(trained_on, run), cohort, outcome, self._progress).id

    def load_outputs(
        self,
        cohort: str,
        outputs: "Data | Sequence[Data]",
        *,
        held_out: str,
        outcome: str | None = None,
        options: ImportOptions | None = None,
    ) -> str:
        """`held_out` is 'yes' (cross-validated), 'external', 'no' or 'unknown'. Returns the run's id."""
        from stratascope.workflows.loading import load_outputs

        items, options = _as_list(outputs), options or ImportOptions()
        return load_outputs(self.workspace, cohort, items, held_out, outcome, options, self._progress).id

    def cluster_subgroup(self, cohort: str, column: str, value: str, *, run: str | None = None) -> pd.DataFrame:
        from stratascope.workflows.analyses import cluster_subgroup

        return cluster_subgroup(self.workspace.run(cohort, run), column, value)

    def enrichment(self, cohort: str, *, run: str | None = None) -> pd.DataFrame:
        from stratascope.workflows.analyses import neighbourhood_enrichment

        return neighbourhood_enrichment(self.workspace.run(cohort, run))

    def findings(self, cohort: str, *, run: str | None = None) -> list[str]:
        """The verdict in one sentence, then the figures behind it, warnings and notes."""
        from stratascope.stats.findings import details, verdict

        found = self.workspace.run(cohort, run)
        warnings = [f"Warning: {warning}" for warning in found.meta.get("warnings", [])]
        return [verdict(found), *details(found), *warnings, *found.meta["notes"]]

    def table(self, cohort: str, name: str, *, run: str | None = None) -> pd.DataFrame:
        """One of the tables that `stratascope export` writes."""
        return exporting.whole(exporting.export_table(self.workspace, cohort, name, run))

    def to_anndata(self, cohort: str, name: str = "predictions", *, run: str | None = None) -> "AnnData":
        """'predictions' has a row a patient, and 'importance' a row a cell."""
        return exporting.export_anndata(self.workspace.run(cohort, run), name)
