"""What each command does."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from tqdm import tqdm

from stratascope.api import (
    EvaluateSettings,
    ExpressionSettings,
    ImportOptions,
    SectionOptions,
    ShareOptions,
    Study,
    TrainSettings,
)
from stratascope.cli.serve import launch_settings, serve
from stratascope.errors import counted
from stratascope.readers.tables import write_csv
from stratascope.store.files import new_file
from stratascope.store.sections import Sections


class _Bar:
    """A progress bar that appears with the first report."""

    def __init__(self) -> None:
        self.bar: tqdm | None = None

    def __call__(self, share: float, message: str) -> None:
        if self.bar is None:
            self.bar = tqdm(total=1, bar_format="{percentage:3.0f}% |{bar:30}| {elapsed} {desc}")
        self.bar.n = share
        self.bar.set_description_str(message)

    def close(self, done: bool) -> None:
        if self.bar is not None:
            if done:
                self(1, "Done")
            self.bar.close()
            self.bar = None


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


def _list(study: Study) -> Iterable[str]:
    yield f"Workspace: {study.workspace.folder}"
    for name in study.workspace.cohort_names():
        cohort = study.workspace.cohort(name)
        yield f"{name}: {counted(len(cohort.clinical), 'patient')}; outcomes: {', '.join(cohort.outcomes) or 'none'}"
        yield from (f"  {run.id}  {run.title}" for run in study.workspace.runs(name))
    for name in study.workspace.cohort_names(Sections):
        yield f"{name}: {counted(len(study.workspace.sections(name).sections), 'section')}"
        yield from (f"  {run.id}  {run.title}" for run in study.workspace.expression_runs(name))


def _make_run(study: Study, arguments: Namespace) -> tuple[str, str]:
    """The cohort and the id of the run that the command makes or adds to."""
    if arguments.command == "demo":
        from stratascope.workflows.demo import DEMO_EXPRESSION, DEMO_OUTCOME, demo_cohort, demo_sections

        name = demo_cohort(study.workspace).name
        trained = study.workspace.runs(name)
        run_id = trained[0].id if trained else study.train(name, DEMO_OUTCOME)
        if not study.workspace.expression_runs(sections := demo_sections(study.workspace)):
            study.train_expression(sections, DEMO_EXPRESSION)
        return name, run_id
    name = arguments.cohort
    match arguments.command:
        case "train":
            return name, study.train(name, arguments.outcome, _given(TrainSettings, arguments))
        case "train-expression":
            return name, study.train_expression(name, _given(ExpressionSettings, arguments))
        case "evaluate":
            return name, study.evaluate(name, _given(EvaluateSettings, arguments), run=arguments.run)
        case "predict":
            given = {option: getattr(arguments, option) for option in ("outcome", "run", "calibrate", "fine_tune")}
            return name, study.predict(name, arguments.trained_on, **given)
    options, held_out = _given(ImportOptions, arguments), arguments.held_out
    return name, study.load_outputs(
        name, arguments.files, held_out=held_out, outcome=arguments.outcome, options=options
    )


def run(arguments: Namespace) -> None:
    bar = _Bar()
    study = Study(arguments.workspace, bar, scheduler=getattr(arguments, "scheduler", None))
    serves = arguments.command == "serve" or (arguments.command == "demo" and not arguments.no_serve)
    launch = launch_settings(arguments) if serves else None  # first, so that a refusal does not wait for the demo
    match arguments.command:
        case "demo" | "train" | "train-expression" | "evaluate" | "predict" | "load-outputs":
            try:
                cohort, run_id = _make_run(study, arguments)
                bar.close(done=True)
            finally:
                bar.close(done=False)
            simulated = " (simulated)" * study.workspace.any_run(cohort, run_id).cohort.meta["simulated"]
            print(f"Run {run_id} of '{cohort}'{simulated}", *study.findings(cohort, run=run_id), sep="\n", flush=True)
        case "import":
            options = _given(ImportOptions, arguments)
            print(*study.import_cohort(arguments.name, arguments.cells, arguments.clinical, options), sep="\n")
        case "import-sections":
            print(*study.import_sections(arguments.name, arguments.paths, _given(SectionOptions, arguments)), sep="\n")
        case "bridge":
            given = {option: getattr(arguments, option) for option in ("expression", "genes", "run")}
            options = _given(ImportOptions, arguments)
            print(*study.bridge(arguments.cohort, arguments.name, arguments.clinical, options, **given), sep="\n")
        case "subgroup":
            write_csv(
                [study.cluster_subgroup(arguments.cohort, arguments.column, arguments.value, run=arguments.run)],
                sys.stdout,
            )
        case "enrichment":
            write_csv([study.enrichment(arguments.cohort, run=arguments.run)], sys.stdout)
        case "export":
            _export(study, arguments)
        case "add-images":
            print(*study.add_images(arguments.cohort, arguments.paths, scale=arguments.scale, sample=arguments.sample))
        case "report":
            notes = study.report(arguments.cohort, arguments.to, _given(ShareOptions, arguments), run=arguments.run)
            print(f"Wrote {arguments.to}.", *notes, sep="\n")
        case "pack":
            notes = study.pack(arguments.cohort, arguments.to, _given(ShareOptions, arguments))
            print(f"Wrote {arguments.to}.", *notes, sep="\n")
        case "unpack":
            print(*study.unpack(arguments.file, arguments.name))
        case "list":
            print(*_list(study), sep="\n")
        case "delete" if arguments.all:
            study.workspace.delete_cohort(arguments.cohort)
        case "delete":
            study.workspace.delete_run(study.workspace.any_run(arguments.cohort, arguments.run))
    if launch:
        serve(study.workspace, *launch)
