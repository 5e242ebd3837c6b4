"""The Python API. The command line and the dashboard's jobs go through it too."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from stratascope.errors import InputError
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.outcome.spacey import TrainSettings
from stratascope.models.registry import Estimator
from stratascope.progress import Progress
from stratascope.readers.options import ImportOptions, SectionOptions
from stratascope.settings import (
    BRIDGED_GENES,
    EvaluateSettings,
    Gate,
    PhenotypeSettings,
    RegressionSettings,
    ScreenSettings,
    Settings,
    ShareOptions,
)
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Screen
from stratascope.store.preferences import change_preferences, preferences_of
from stratascope.store.workspace import Workspace

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = [
    "EvaluateSettings",
    "ExpressionSettings",
    "Gate",
    "ImportOptions",
    "InputError",
    "PhenotypeSettings",
    "RegressionSettings",
    "ScreenSettings",
    "SectionOptions",
    "ShareOptions",
    "Study",
    "TrainSettings",
]
type Data = str | Path | pd.DataFrame | AnnData
SCHEDULER_VARIABLE = "STRATASCOPE_SCHEDULER"


def _as_list(data: Data | Sequence[Data]) -> list[Data]:
    return list(data) if isinstance(data, list | tuple) else [data]


def _as_paths(paths: str | Path | Sequence[str | Path]) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _report(cohort: Cohort) -> list[str]:
    return cohort.meta["notes"] + [f"Warning: {warning}" for warning in cohort.cautions]


def _distributed[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def on_the_studys_cluster(study: Study, *arguments: Any, **options: Any) -> Any:
        from stratascope.evaluation.parallel import on_cluster
        from stratascope.spatial import clustering

        try:
            with on_cluster(study._scheduler):
                return method(study, *arguments, **options)
        except KeyboardInterrupt:
            clustering.release()  # or the program's end would wait for it
            raise

    return cast(Method, on_the_studys_cluster)


class Study:
    """A workspace of cohorts and runs. Where `run` is not given, the cohort's newest is meant.

    Workflows are imported on use, since what they need takes seconds to load.
    """

    def __init__(
        self,
        workspace: str | Path | None = None,
        progress: Progress = lambda share, message: None,
        *,
        scheduler: str | None = None,
    ) -> None:
        """With a Dask scheduler's address, models run on its workers, which must see the workspace at the same path."""
        self.workspace, self._progress = Workspace.at(workspace), progress
        self._scheduler = scheduler or os.environ.get(SCHEDULER_VARIABLE)

    def import_cohort(
        self,
        name: str,
        cells: Data | Sequence[Data],
        clinical: str | Path | pd.DataFrame | None = None,
        options: ImportOptions | None = None,
    ) -> list[str]:
        """Returns what was matched and what was left out, and any warnings."""
        from stratascope.readers.cohort_import import import_cohort

        cohort = import_cohort(
            self.workspace, name, _as_list(cells), clinical, options or ImportOptions(), progress=self._progress
        )
        return _report(cohort)

    def add_columns(self, cohort: str, table: Data | None = None, options: ImportOptions | None = None) -> list[str]:
        """Add or update clinical columns by patient, or cell types by sample and cell id. Returns what changed.

        `options` may name outcomes and covariates, also among the cohort's own columns. Runs keep what they used.
        """
        from stratascope.workflows.adding import add_columns

        return add_columns(self.workspace, cohort, table, options or ImportOptions())

    def configure(
        self,
        cohort: str,
        *,
        microns_per_unit: float | None = None,
        compartments: Mapping[str, str] = {},
        colours: Mapping[str, str] = {},
        ratios: Sequence[tuple[str, str]] = (),
    ) -> pd.DataFrame:
        """Set the unit of length, and cell types' compartments and colours. Returns them all, a row a cell type.

        `ratios` are pairs of cell types or compartments, whose ratio is measured from now on.
        """
        from stratascope.figures.tissue import type_colours

        types = (stored := self.workspace.cohort(cohort)).cell_types
        if microns_per_unit is not None or compartments or colours or ratios:
            change_preferences(
                stored, microns_per_unit=microns_per_unit, compartments=compartments, colours=colours, ratios=ratios
            )
        now = preferences_of(stored)
        columns = {
            "cell_type": types,
            "compartment": now.compartments_of(types),
            "colour": type_colours(stored),
        }
        return pd.DataFrame(columns if types else {}, range(len(types) or 1)).assign(
            microns_per_unit=now.microns_per_unit
        )

    def phenotype(self, cohort: str, settings: PhenotypeSettings | None = None) -> list[str]:
        """Find cell types from intensities. They become the types in use. Returns what was found."""
        from stratascope.workflows.phenotyping import phenotype

        return phenotype(self.workspace, cohort, settings or PhenotypeSettings(), self._progress)

    def edit_types(
        self,
        cohort: str,
        *,
        renames: Mapping[str, str] = {},
        clusters: Mapping[int, str] = {},
        gate: Gate | None = None,
    ) -> list[str]:
        """Name clusters of `phenotype` by their numbers, gate, and rename. Types that get one name are merged."""
        from stratascope.workflows.retyping import edit_types

        return edit_types(self.workspace, cohort, renames=renames, clusters=clusters, gate=gate)

    def use_niches(self, cohort: str) -> list[str]:
        """Make each cell's niche its type in use."""
        from stratascope.workflows.measuring import measure_cohort
        from stratascope.workflows.retyping import use_niches

        return use_niches(self.workspace, measure_cohort(self.workspace.cohort(cohort), self._progress))

    def restore_types(self, cohort: str, which: str = "previous") -> list[str]:
        """Go back to the 'previous' cell types, or to the 'imported' ones."""
        from stratascope.workflows.retyping import restore_types

        return restore_types(self.workspace, cohort, which)

    def measure(self, cohort: str, *, and_map: bool = True) -> list[str]:
        """Measure the tissue, and map and cluster the patients by it. Returns what was measured."""
        from stratascope.workflows.measuring import describe, map_by_measurements, measure_cohort

        measurements = measure_cohort(self.workspace.cohort(cohort), self._progress)
        if and_map:
            map_by_measurements(measurements, self._progress)
        return describe(measurements)

    def screen(self, cohort: str, outcome: str | None = None, settings: ScreenSettings | None = None) -> list[str]:
        """Test every measurement against an outcome. Returns the verdict, then the findings, details and notes."""
        from stratascope.results.screens import screen_findings
        from stratascope.workflows.screening import screen_cohort

        stored = self.workspace.cohort(cohort)
        return screen_findings(screen_cohort(stored, outcome, settings or ScreenSettings(), self._progress))

    def regress(
        self, cohort: str, outcome: str | None = None, settings: RegressionSettings | None = None
    ) -> pd.DataFrame:
        """Cox or logistic ratios for each variable alone, and for all together."""
        from stratascope.results.regression import Regression

        stored = self.workspace.cohort(cohort)
        info, ids = stored.outcome_info(outcome), stored.clinical.index
        return Regression.of(stored, info, settings or RegressionSettings(), ids).table()

    @_distributed
    def train(
        self,
        cohort: str,
        outcome: str | None = None,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        model: str | None = None,
        keep_in: Path | None = None,
    ) -> str:
        """Returns the run's id. `settings` are the model's: `TrainSettings` for SpaCEy, the default, or a dict for any.

        Finished folds are kept in `keep_in`, for the same call to go on from.
        """
        estimator = Estimator.of("outcome", model, settings)
        from stratascope.workflows.train_outcome import train

        return train(self.workspace, cohort, outcome, estimator, self._progress, keep_in).id

    def import_sections(
        self, name: str, paths: str | Path | Sequence[str | Path], options: SectionOptions | None = None
    ) -> list[str]:
        """Each path is a sheet of sections, a Space Ranger folder, an .h5ad or an H&E image."""
        from stratascope.readers.section_import import import_sections

        return import_sections(self.workspace, name, _as_paths(paths), options or SectionOptions()).meta["notes"]

    @_distributed
    def train_expression(
        self, cohort: str, settings: Settings | Mapping[str, Any] | None = None, *, model: str | None = None
    ) -> str:
        """Returns the run's id. `settings` are `ExpressionSettings` for HierarchicalDAEW, the default, or a dict."""
        estimator = Estimator.of("expression", model, settings)
        from stratascope.workflows.train_expression import train_expression

        return train_expression(self.workspace, cohort, estimator, self._progress).id

    def bridge(
        self,
        sections: str,
        name: str,
        clinical: str | Path | pd.DataFrame,
        options: ImportOptions | None = None,
        *,
        expression: str | None = None,
        genes: int = BRIDGED_GENES,
        run: str | None = None,
    ) -> list[str]:
        """Make the cohort `name`, whose cells are the spots, with their 'measured' or 'predicted' expression."""
        from stratascope.workflows.bridge import bridge

        return _report(
            bridge(self.workspace, sections, name, clinical, options or ImportOptions(), expression, genes, run)
        )

    @_distributed
    def evaluate(self, cohort: str, settings: EvaluateSettings | None = None, *, run: str | None = None) -> str:
        """Gather the slow evidence on a trained run: baselines, controls and refits. Returns the run's id."""
        settings = settings or EvaluateSettings()
        if self.workspace.holds_sections(cohort):
            from stratascope.workflows.train_expression import evaluate_expression

            return evaluate_expression(
                self.workspace, self.workspace.expression_run(cohort, run, trained=True), settings, self._progress
            ).id
        from stratascope.workflows.evaluate_outcome import evaluate

        return evaluate(self.workspace.run(cohort, run, trained=True), settings, self._progress).id

    @_distributed
    def predict(
        self,
        cohort: str,
        trained_on: str,
        *,
        outcome: str | None = None,
        run: str | None = None,
        calibrate: float = 0,
        fine_tune: bool = False,
    ) -> str:
        """Apply a run of the cohort `trained_on`. Returns the id of a new run of `cohort`.

        For sections, `calibrate` is the share of measured spots that recalibrates the intervals, and may fine-tune.
        """
        if self.workspace.holds_sections(trained_on):
            from stratascope.workflows.predict_expression import predict_expression

            source = self.workspace.expression_run(trained_on, run, trained=True)
            return predict_expression(self.workspace, source, cohort, calibrate, fine_tune, self._progress).id
        if calibrate or fine_tune:
            raise InputError("Recalibration and fine-tuning are for the expression model.")
        from stratascope.workflows.predict_outcome import predict

        return predict(
            self.workspace, self.workspace.run(trained_on, run, trained=True), cohort, outcome, self._progress
        ).id

    def load_outputs(
        self,
        cohort: str,
        outputs: Data | Sequence[Data],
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
        """Map and cluster again the patients with one value of a clinical column. Returns their clusters."""
        from stratascope.workflows.analyses import cluster_subgroup

        return cluster_subgroup(self.workspace.run(cohort, run), column, value)

    def enrichment(self, cohort: str, *, run: str | None = None) -> pd.DataFrame:
        """How much more often each two cell types touch than by chance, as z-scores."""
        from stratascope.workflows.analyses import neighbourhood_enrichment

        return neighbourhood_enrichment(self.workspace.run(cohort, run))

    def findings(self, cohort: str, *, run: str | None = None) -> list[str]:
        """A run's verdict, then the figures behind it, warnings and notes. With no run, the newest screen's."""
        from stratascope.results.findings import findings
        from stratascope.results.screens import screen_findings

        is_untrained = not (run or self.workspace.all_runs(cohort) or self.workspace.holds_sections(cohort))
        if is_untrained and (screens := Screen.all_of(self.workspace.cohort(cohort))):
            return screen_findings(screens[-1])
        return findings(self.workspace.any_run(cohort, run))

    def add_images(
        self,
        cohort: str,
        paths: str | Path | Sequence[str | Path],
        *,
        scale: float = 1,
        sample: str | None = None,
        channels: Sequence[str] = (),
    ) -> list[str]:
        """Images to draw under the cells, named as their samples. `scale` is a pixel's width in the cells' units."""
        from stratascope.readers.underlay_import import add_images

        return add_images(self.workspace.cohort(cohort), _as_paths(paths), scale, sample, channels)

    def report(
        self, cohort: str, to: str | Path, options: ShareOptions | None = None, *, run: str | None = None
    ) -> list[str]:
        """Returns what the file holds, and where the key to its pseudonyms is."""
        from stratascope.report.page import write_report

        shown = self.workspace.run(cohort, run) if run or self.workspace.all_runs(cohort) else None
        return write_report(self.workspace.cohort(cohort), shown, to, options or ShareOptions())

    def pack(self, cohort: str, to: str | Path, options: ShareOptions | None = None) -> list[str]:
        """Write the cohort and its runs as one file. Returns what it holds, and where its key is."""
        from stratascope.sharing.packs import pack

        return pack(self.workspace, cohort, to, options or ShareOptions())

    def unpack(self, file: str | Path, name: str | None = None) -> list[str]:
        """Add a pack's cohort and runs to the workspace, under its own name or another."""
        from stratascope.sharing.packs import unpack

        return unpack(self.workspace, file, name)

    def table(self, cohort: str, name: str, *, run: str | None = None) -> pd.DataFrame:
        """One of the tables that `stratascope export` writes."""
        from stratascope.workflows import exporting

        return exporting.whole(exporting.export_table(self.workspace, cohort, name, run, self._progress))

    def to_anndata(self, cohort: str, name: str = "predictions", *, run: str | None = None) -> AnnData:
        """'predictions' has a row a patient, and 'importance' a row a cell. Sections have a row a spot."""
        from stratascope.workflows import exporting

        return exporting.export_anndata(self.workspace.any_run(cohort, run), name)
