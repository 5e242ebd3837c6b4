"""What each command does."""

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from stratascope.api import (
    EvaluateSettings,
    Gate,
    ImportOptions,
    PhenotypeSettings,
    RegressionSettings,
    ScreenSettings,
    SectionOptions,
    ShareOptions,
    Study,
)
from stratascope.cli.serve import launch_settings, serve
from stratascope.errors import InputError, counted
from stratascope.jobs import queue
from stratascope.models.registry import spec_of
from stratascope.readers.tables import write_csv
from stratascope.store.derived import Screen
from stratascope.store.files import new_file
from stratascope.store.groups import saved_groups
from stratascope.store.sections import Sections


class _Bar:
    """A progress bar that appears once work has taken a moment, and whose clock runs on between reports."""

    def __init__(self) -> None:
        self.bar = tqdm(
            total=1,
            desc="Working",
            bar_format="{percentage:3.0f}% |{bar:30}| {elapsed} {desc}",
            delay=2,
            miniters=0,
            leave=False,
        )
        self.closed = threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while not self.closed.wait(1 if sys.stderr.isatty() else 30):
            self.bar.update(0)

    def __call__(self, share: float, message: str) -> None:
        self.bar.set_description_str(message, refresh=False)
        self.bar.update(share - self.bar.n)

    def close(self) -> None:
        self.closed.set()
        self.bar.close()


def _given(settings: Any, arguments: Namespace) -> Any:
    values = {field.name: getattr(arguments, field.name, None) for field in fields(settings)}
    return settings(**{name: value for name, value in values.items() if value is not None})


def _export(study: Study, arguments: Namespace) -> None:
    from stratascope.workflows.exporting import export_table  # as in `Study`, slow imports wait until they are needed

    cohort, table, run_id = arguments.cohort, arguments.table, arguments.run
    if arguments.to is None:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        return write_csv(export_table(study.workspace, cohort, table, run_id), sys.stdout)
    with new_file(arguments.to, ".csv", ".h5ad") as draft:
        if draft.suffix.lower() == ".h5ad":
            study.to_anndata(cohort, table, run=run_id).write_h5ad(draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(export_table(study.workspace, cohort, table, run_id), file)


def _edit_types(study: Study, arguments: Namespace) -> list[str]:
    if arguments.within and not arguments.gate:
        raise InputError("--within goes with --gate.")
    if arguments.restore:
        return study.restore_types(arguments.cohort, arguments.restore)
    if arguments.niches:
        return study.use_niches(arguments.cohort)
    if arguments.gate:
        marker, threshold, name = arguments.gate
        return study.edit_types(
            arguments.cohort, gate=Gate(marker, pd.to_numeric(threshold, errors="coerce"), name, arguments.within)
        )
    return study.edit_types(
        arguments.cohort, renames=dict(arguments.rename or ()), clusters=dict(arguments.cluster or ())
    )


def _list(study: Study) -> Iterable[str]:
    def cohort_line(name: str) -> str:
        if isinstance(cohort := study.workspace.any_cohort(name), Sections):
            return counted(len(cohort.sections), "section")
        lines = [f"{counted(len(cohort.clinical), 'patient')}; outcomes: {', '.join(cohort.outcomes) or 'none'}"]
        lines[0] += f"; {counted(count, 'screen')}" if (count := Screen.count(cohort)) else ""
        saved_groups(cohort, report=lines.append)
        return "\n  ".join(lines)

    def unless_damaged(describe: Callable[[Any], str], subject: object) -> str:
        try:
            return describe(subject)
        except InputError as error:
            return str(error)

    yield f"Workspace: {study.workspace.folder}"
    for name in study.workspace.all_cohort_names():
        yield f"{name}: {unless_damaged(cohort_line, name)}"
        for run in study.workspace.all_runs(name):
            yield f"  {run.id}  {unless_damaged(lambda run: run.cohort and run.title, run)}"


def _make_run(study: Study, arguments: Namespace) -> tuple[str, str]:
    """The cohort and the id of the run that the command makes or adds to."""
    if arguments.command == "demo":
        from stratascope.workflows.demo import DEMO_EXPRESSION, DEMO_OUTCOME, demo_cohort, demo_sections

        name = (cohort := demo_cohort(study.workspace)).name
        if not Screen.count(cohort):
            study.screen(name, DEMO_OUTCOME)
        trained = study.workspace.runs(name)
        run_id = trained[0].id if trained else study.train(name, DEMO_OUTCOME)
        study.measure(name)  # after training, which has compiled UMAP
        if not study.workspace.expression_runs(sections := demo_sections(study.workspace)):
            study.train_expression(sections, DEMO_EXPRESSION)
        return name, run_id
    name = arguments.cohort
    match arguments.command:
        case "train":
            settings = _given(spec_of("outcome", arguments.model).settings, arguments)
            return name, study.train(name, arguments.outcome, settings, model=arguments.model)
        case "train-expression":
            settings = _given(spec_of("expression", arguments.model).settings, arguments)
            return name, study.train_expression(name, settings, model=arguments.model)
        case "evaluate":
            return name, study.evaluate(name, _given(EvaluateSettings, arguments), run=arguments.run)
        case "predict":
            given = {option: getattr(arguments, option) for option in ("outcome", "run", "calibrate", "fine_tune")}
            return name, study.predict(name, arguments.trained_on, **given)
    options, held_out = _given(ImportOptions, arguments), arguments.held_out
    return name, study.load_outputs(
        name, arguments.files, held_out=held_out, outcome=arguments.outcome, options=options
    )


def _work(study: Study, arguments: Namespace) -> Iterable[str] | pd.DataFrame:
    """Do the command, and give what it has to say."""
    match arguments.command:
        case "demo" | "train" | "train-expression" | "evaluate" | "predict" | "load-outputs":
            cohort, run_id = _make_run(study, arguments)
            simulated = " (simulated)" if study.workspace.any_cohort(cohort).meta["simulated"] else ""
            return [f"Run {run_id} of '{cohort}'{simulated}", *study.findings(cohort, run=run_id)]
        case "example":
            from stratascope.workflows.demo import write_example

            return write_example(Path(arguments.folder))
        case "import":
            return study.import_cohort(
                arguments.name, arguments.cells, arguments.clinical, _given(ImportOptions, arguments)
            )
        case "add-columns":
            return study.add_columns(arguments.cohort, arguments.file, _given(ImportOptions, arguments))
        case "configure":
            by_type = {"compartments": dict(arguments.compartment), "colours": dict(arguments.colour)}
            unit, ratios = arguments.microns_per_unit, arguments.ratio
            return study.configure(arguments.cohort, microns_per_unit=unit, ratios=ratios, **by_type)
        case "phenotype":
            return study.phenotype(arguments.cohort, _given(PhenotypeSettings, arguments))
        case "edit-types":
            return _edit_types(study, arguments)
        case "measure":
            return study.measure(arguments.cohort)
        case "screen":
            return study.screen(arguments.cohort, arguments.outcome, _given(ScreenSettings, arguments))
        case "regress":
            return study.regress(arguments.cohort, arguments.outcome, _given(RegressionSettings, arguments))
        case "import-sections":
            return study.import_sections(arguments.name, arguments.paths, _given(SectionOptions, arguments))
        case "bridge":
            given = {option: getattr(arguments, option) for option in ("expression", "genes", "run")}
            return study.bridge(
                arguments.cohort, arguments.name, arguments.clinical, _given(ImportOptions, arguments), **given
            )
        case "subgroup":
            return study.cluster_subgroup(arguments.cohort, arguments.column, arguments.value, run=arguments.run)
        case "enrichment":
            return study.enrichment(arguments.cohort, run=arguments.run)
        case "add-images":
            return study.add_images(
                arguments.cohort,
                arguments.paths,
                scale=arguments.scale,
                sample=arguments.sample,
                channels=arguments.channels or (),
            )
        case "report":
            notes = study.report(arguments.cohort, arguments.to, _given(ShareOptions, arguments), run=arguments.run)
            return [f"Wrote {arguments.to}.", *notes]
        case "pack":
            return [
                f"Wrote {arguments.to}.",
                *study.pack(arguments.cohort, arguments.to, _given(ShareOptions, arguments)),
            ]
        case "unpack":
            return study.unpack(arguments.file, arguments.name)
        case "list":
            return list(_list(study))
        case "export":
            _export(study, arguments)
        case "delete" if arguments.all:
            queue.delete_cohort(study.workspace, arguments.cohort)
        case "delete":
            queue.delete_run(study.workspace, study.workspace.any_run(arguments.cohort, arguments.run))
    return []


def run(arguments: Namespace) -> None:
    serves = arguments.command == "serve" or (arguments.command == "demo" and not arguments.no_serve)
    launch = launch_settings(arguments) if serves else None  # first, so that a refusal does not wait for the demo
    with closing(_Bar()) as bar:
        if arguments.command == "export" and arguments.to is None:
            bar.close()  # it would land among the rows
        study = Study(arguments.workspace, bar, scheduler=getattr(arguments, "scheduler", None))
        said = _work(study, arguments)
    if isinstance(said, pd.DataFrame):
        write_csv([said], sys.stdout)
    else:
        print(*(f"{line}\n" for line in said), sep="", end="", flush=True)
    if launch:
        serve(study.workspace, *launch)
