"""The simulated cohorts that the demo trains on."""

from pathlib import Path
from tempfile import TemporaryDirectory

from stratascope.errors import InputError
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.readers.cohort_import import import_cohort
from stratascope.readers.options import ImportOptions, SectionOptions
from stratascope.settings import COLOUR_ENCODER
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.store.cohort import Cohort
from stratascope.store.files import scratch_in
from stratascope.store.sections import Sections
from stratascope.store.workspace import Workspace

DEMO_OUTCOME = "survival"
DEMO_EXPRESSION = ExpressionSettings(encoder=COLOUR_ENCODER, genes=30, decoded=10, width=32, crops=(100, 200))


def _free_or_simulated(workspace: Workspace, name: str, kind: type[Cohort | Sections]) -> tuple[str, bool]:
    """A name that none of the user's own cohorts has, and whether the demo has made it already."""
    while name in workspace.all_cohort_names():
        found = workspace.any_cohort(name)
        if isinstance(found, kind) and found.meta["simulated"]:
            return name, True
        name += "-simulated"
    return name, False


def demo_cohort(workspace: Workspace) -> Cohort:
    """Risk rises with the share of T cells that lie outside the tumour. Their number says nothing."""
    name, exists = _free_or_simulated(workspace, "demo", Cohort)
    if exists:
        return workspace.cohort(name)
    simulated = simulate_cohort("contact", patients=200, cells=700, seed=0)
    options = ImportOptions(
        survival=[(DEMO_OUTCOME, "months", "died")], labels=["response"], covariates=["age", "stage"]
    )
    return import_cohort(workspace, name, [simulated.cells], simulated.clinical, options, simulated=True)


def demo_sections(workspace: Workspace) -> str:
    from stratascope.readers.section_import import import_sections
    from stratascope.simulate.sections import simulate_sections

    name, exists = _free_or_simulated(workspace, "demo-sections", Sections)
    if not exists:
        with TemporaryDirectory() as folder:
            import_sections(workspace, name, [simulate_sections(Path(folder))[0]], SectionOptions(), simulated=True)
    return name


def write_example(folder: Path) -> list[str]:
    from stratascope.simulate.sections import simulate_sections

    if folder.exists():
        raise InputError(f"'{folder}' exists already. Name a new folder.")
    with scratch_in(folder.parent) as scratch:
        simulated, draft = simulate_cohort("contact", patients=48, cells=300, seed=0, effect=2), scratch / "example"
        simulate_sections(draft / "sections")
        _, clinical = simulate_sections(draft / "slides", measured=0, unmeasured=30, side=10, seed=2)
        clinical.to_csv(draft / "slides" / "clinical.csv", index=False)
        simulated.cells.round(2).to_csv(draft / "cells.csv", index=False)
        simulated.clinical.to_csv(draft / "clinical.csv", index=False)
        draft.rename(folder)
    return [f"Wrote simulated data to {folder}: cells with their clinical table, measured sections, and H&E slides."]
