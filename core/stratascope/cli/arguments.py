"""The command line's grammar. It imports nothing heavy, so that help comes at once."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Sequence
from typing import Any

from stratascope.readers.options import DAYS_IN, SectionOptions
from stratascope.settings import (
    BRIDGED_GENES,
    EvaluateSettings,
    PhenotypeSettings,
    RegressionSettings,
    ScreenSettings,
    Settings,
)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


_LISTED: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "COL,COL"}


def _file_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("how files were saved, where that is ambiguous")
    group.add_argument("--encoding", metavar="NAME")
    group.add_argument("--decimal", choices=["point", "comma"])
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")


def _import(command: ArgumentParser) -> None:
    command.add_argument("cells", nargs="*", help="files, folders or zips of cells")
    command.add_argument("--clinical", metavar="FILE")
    command.add_argument("--name", required=True, metavar="COHORT")
    add = command.add_argument_group("columns, guessed where not given; '' is none").add_argument
    for column in ("sample", "patient", "x", "y", "cell-type", "batch"):
        add(f"--{column}", metavar="COL")
    add("--clinical-id", metavar="COL", help="the clinical table's patient column, if it has another name")
    add("--markers", **_LISTED, help="exactly these")
    add("--ignore", **_LISTED)
    add("--microns-per-unit", type=float, metavar="N", help="of the positions, unless the files say")
    add("--normalise", choices=["yes", "no"], help="to log counts per 10,000; by default counts of transcripts are")
    add("--planes", choices=["separate", "flatten"], help="for an image with several z planes")
    add("--leave-out", type=_names, action="extend", metavar="ID,ID", help="patients")
    add("--layer", metavar="NAME", help="of an AnnData, in place of X")
    add("--table", metavar="NAME", help="of a SpatialData store")
    _outcomes(command)


def _outcomes(command: ArgumentParser, *, imports_tissue: bool = True) -> None:
    add = command.add_argument_group("outcomes").add_argument
    add("--survival", nargs=3, action="append", metavar=("NAME", "TIME_COL", "EVENT_COL"))
    add("--survival-dates", nargs=4, action="append", metavar=("NAME", "START_COL", "END_COL", "EVENT_COL"))
    add("--event-value", dest="event_values", action="append", metavar="TEXT", help="means an event; or COL=TEXT")
    add("--censored-value", dest="censored_values", action="append", metavar="TEXT", help="means none; or COL=TEXT")
    add("--time-unit", choices=list(DAYS_IN))
    add("--date-order", choices=["day-first", "month-first"])
    add("--label", dest="labels", action="append", metavar="COL", help="a class outcome")
    add("--positive", action="append", metavar="CLASS", help="by default the last by name")
    add("--covariates", **_LISTED, help="clinical columns that the model should add to")
    add("--conflicts", choices=["leave-out", "first"], help="for patients with conflicting rows")
    add("--negative-times", choices=["leave-out"], help="such a patient stays, without that outcome")
    if imports_tissue:
        add("--copies", choices=["leave-out", "first"], help="for tissue that is in the cohort twice")
    _file_options(command)


def _settings(command: ArgumentParser, settings: type[Settings]) -> None:
    """An option for each declared setting."""
    add = command.add_argument_group("settings").add_argument
    for own in settings.declared():
        option, text = f"--{own.name.replace('_', '-')}", own.help.replace("%", "%%")
        if own.kind is bool:
            add(option, action=BooleanOptionalAction if own.default else "store_true", help=text)
            continue
        if own.choices:
            text += f": {', '.join(own.choices)}"
        if own.default is not None:
            text += f" ({','.join(map(str, own.default)) if own.is_tuple else own.default})"
        if own.is_tuple:
            add(option, type=_items(own.kind), action="extend", metavar="A,B", help=text)
        else:
            add(option, type=own.kind, metavar="NAME" if own.kind is str else "N", help=text)


def _items(kind: type) -> Callable[[str], tuple[Any, ...]]:
    def items(text: str) -> tuple[Any, ...]:
        return tuple(map(kind, _names(text)))

    return items


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"write '{text}' as TYPE=VALUE")
    return name, value


def _cluster_name(text: str) -> tuple[int, str]:
    number, _, name = text.partition("=")
    if not number.strip().isdecimal():
        raise ArgumentTypeError(f"write '{text}' as NUMBER=TYPE")
    return int(number), name


def _type_edits(command: ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--rename", type=_pair, action="append", metavar="OLD=NEW", help="types that get one name are merged")
    add("--cluster", type=_cluster_name, action="append", metavar="NUMBER=TYPE", help="name a cluster of phenotype")
    add("--gate", nargs=3, metavar=("MARKER", "THRESHOLD", "TYPE"), help="cells at the threshold or above get the type")
    add("--niches", action="store_true", help="make each cell's niche its type")
    add("--restore", choices=["previous", "imported"])
    command.add_argument("--within", metavar="TYPE", help="gate only the cells of this type")


def _model(command: ArgumentParser, kind: Any, argv: Sequence[str]) -> None:
    """--model, and the settings of the one that is asked for."""
    from stratascope.models import registry  # only for the commands that need it, since models import numpy

    first = ArgumentParser(add_help=False, exit_on_error=False)
    first.add_argument("--model", nargs="?")
    specs, default = registry.specs(kind), registry.DEFAULTS[kind]
    command.add_argument(
        "--model", choices=list(specs), default=default, help=f"--help then lists its settings ({default})"
    )
    _settings(command, specs.get(first.parse_known_args(argv)[0].model, specs[default]).settings)


def parser(argv: Sequence[str] = ()) -> ArgumentParser:
    """`argv` is what it is to parse, since a model's options depend on which is asked for."""
    top = ArgumentParser(
        "stratascope", description="What in a tumour's spatial organisation goes with patient outcome."
    )
    where = "the folder of cohorts and runs; STRATASCOPE_WORKSPACE also names it"
    top.add_argument("--workspace", metavar="FOLDER", help=where)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *, cohort: bool = False, run: bool = False) -> ArgumentParser:
        made = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        made.add_argument("--workspace", metavar="FOLDER", default=SUPPRESS, help=where)
        if cohort:
            made.add_argument("cohort")
        if run:
            made.add_argument("--run", metavar="ID", help="by default the newest")
        if name in ("train", "train-expression", "evaluate", "predict"):
            made.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster that shares the workspace")
        return made

    demo = command("demo", "train on a simulated cohort and open the dashboard")
    demo.add_argument("--no-serve", action="store_true", help="train, and stop there")
    for server in (demo, command("serve", "open the dashboard")):
        server.add_argument("--port", type=int, metavar="N")
        server.add_argument("--no-browser", action="store_true")
        server.add_argument("--import-folder", metavar="FOLDER", help="the import page may read files under it")
        server.add_argument("--read-only", action="store_true", help="no one may start a job or change anything")
        server.add_argument("--host", default="localhost", metavar="ADDRESS", help="to listen on (localhost)")
        server.add_argument("--access", metavar="FILE", help="sign-in by OpenID Connect, and who may view or run jobs")
        server.add_argument("--no-sign-in", action="store_true", help="let in anyone who can reach that address")
    command("example", "write small simulated files to try the commands on").add_argument("folder")
    _import(command("import", "read cells and a clinical table into a cohort"))
    more = command("add-columns", "add newer follow-up, other outcomes or cell types to a cohort", cohort=True)
    more.add_argument("file", nargs="?", help="by patient, or by sample and cell id")
    for column in ("clinical-id", "sample", "cell-type"):
        more.add_argument(f"--{column}", metavar="COL", help="guessed where not given")
    _outcomes(more, imports_tissue=False)
    add = command(
        "configure", "show or set a cohort's unit of length, compartments and colours", cohort=True
    ).add_argument
    add("--microns-per-unit", type=float, metavar="N", help="of the cells' positions")
    add(
        "--compartment",
        type=_pair,
        action="append",
        default=[],
        metavar="TYPE=NAME",
        help="tumour, immune, stroma or other",
    )
    add("--colour", type=_pair, action="append", default=[], metavar="TYPE=#RRGGBB")
    add("--ratio", nargs=2, action="append", default=[], metavar=("TYPE", "TYPE"), help="to measure; or compartments")

    _settings(command("phenotype", "find cell types from intensities", cohort=True), PhenotypeSettings)
    _type_edits(command("edit-types", "rename, merge, gate or restore cell types", cohort=True))
    command("measure", "measure the tissue, and map the patients by it", cohort=True)
    screen = command("screen", "test every measurement against an outcome", cohort=True)
    screen.add_argument("--outcome", metavar="NAME")
    _settings(screen, ScreenSettings)
    regress = command(
        "regress", "write Cox or logistic ratios as CSV, for each variable alone and together", cohort=True
    )
    regress.add_argument("--outcome", metavar="NAME")
    _settings(regress, RegressionSettings)

    train = command("train", "train a model, with held-out scores, clusters and explanations", cohort=True)
    train.add_argument("--outcome", metavar="NAME")
    if "train" in argv:
        _model(train, "outcome", argv)

    sections = command("import-sections", "read spatial transcriptomics sections, or H&E alone")
    sections.add_argument("paths", nargs="+", metavar="SHEET", help="or Space Ranger folders, .h5ad files and images")
    sections.add_argument("--name", required=True, metavar="COHORT")
    _settings(sections, SectionOptions)
    train = command("train-expression", "train a model to predict expression from H&E", cohort=True)
    if "train-expression" in argv:
        _model(train, "expression", argv)
    bridge = command("bridge", "make sections a cohort whose cells are spots", cohort=True, run=True)
    bridge.add_argument("--clinical", required=True, metavar="FILE")
    bridge.add_argument("--name", required=True, metavar="COHORT")
    bridge.add_argument("--clinical-id", metavar="COL")
    bridge.add_argument(
        "--expression", choices=["measured", "predicted"], help="by default measured, if all sections are"
    )
    bridge.add_argument("--genes", type=int, default=BRIDGED_GENES, metavar="N", help=f"({BRIDGED_GENES})")
    _outcomes(bridge)

    evaluate = command("evaluate", "gather the slow evidence: baselines, controls, refits", cohort=True, run=True)
    _settings(evaluate, EvaluateSettings)

    add = command("predict", "score and explain a cohort with another's model", cohort=True, run=True).add_argument
    add("--trained-on", required=True, metavar="COHORT", help="the cohort whose run to apply")
    add("--outcome", metavar="NAME", help="to validate against")
    add("--calibrate", type=float, default=0, metavar="SHARE", help="for sections: recalibrate on this share of spots")
    add("--fine-tune", action="store_true", help="and fine-tune on half of those")

    load = command("load-outputs", "load precomputed outputs as a run", cohort=True)
    load.add_argument("files", nargs="+")
    load.add_argument(
        "--held-out",
        choices=["yes", "external", "no", "unknown"],
        default="unknown",
        help="yes: cross-validated by patient; external: by a model that saw none of them (unknown)",
    )
    load.add_argument("--outcome", metavar="NAME")
    _file_options(load)

    add = command("subgroup", "cluster again within one value of a clinical column", cohort=True, run=True).add_argument
    add("column")
    add("value")
    command("enrichment", "test which cell types touch more than by chance", cohort=True, run=True)
    add = command("export", "write a table as CSV on standard output", cohort=True, run=True).add_argument
    add("table", help="patients, cells, measurements, screen, predictions and more; another name lists them all")
    add("--to", metavar="FILE", help="a new file instead: .csv, or .h5ad for predictions and importance")
    add = command("add-images", "keep the original images, to draw under the cells", cohort=True).add_argument
    add("paths", nargs="+", metavar="IMAGE", help="or folders of them, named as their samples")
    add("--scale", type=float, default=1, metavar="N", help="the width of a pixel, in the cells' units (1)")
    add("--sample", metavar="ID", help="of one image that has another name")
    add("--channels", type=_names, metavar="A,B,C", help="of a stack, by name or number: red, green and blue")
    report = command("report", "write the findings and a run's views as one HTML file", cohort=True, run=True)
    pack = command("pack", "write a cohort, its screens and its runs as one file", cohort=True)
    for sender in (report, pack):
        sender.add_argument("--to", required=True, metavar="FILE")
        sender.add_argument("--columns", **_LISTED, help="the clinical columns to carry; by default none")
        sender.add_argument("--keep-ids", action="store_true", help="carry the real ids, not pseudonyms")
    pack.add_argument("--outcomes", type=_names, metavar="NAME,NAME", help="by default those of the runs and screens")
    report.add_argument(
        "--outcomes", type=_names, metavar="NAME,NAME", help="whose screens to show; by default the run's"
    )
    add = command("unpack", "add a pack's cohort and runs to the workspace").add_argument
    add("file")
    add("--name", metavar="COHORT", help="instead of its own")
    command("list", "list the cohorts and their runs")
    delete = command("delete", "delete a run, or a cohort with all its runs", cohort=True).add_mutually_exclusive_group(
        required=True
    )
    delete.add_argument("--run", metavar="ID")
    delete.add_argument("--all", action="store_true", help="the cohort and all its runs")
    return top
