"""The simulated cohort that the demo trains on."""

from stratascope.readers.importing import import_cohort
from stratascope.readers.options import ImportOptions
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.store.cohort import Cohort
from stratascope.store.workspace import Workspace

DEMO_COHORT = "demo"
DEMO_OUTCOME = "survival"


def demo_cohort(workspace: Workspace) -> Cohort:
    """Risk rises with the share of T cells that lie outside the tumour. Their number says nothing."""
    name = DEMO_COHORT
    while name in workspace.cohort_names():
        if workspace.cohort(name).meta["simulated"]:
            return workspace.cohort(name)
        name += "-simulated"  # the user's own cohort has the name
    simulated = simulate_cohort("contact", patients=200, cells=700, seed=0)
    options = ImportOptions(
        survival=[(DEMO_OUTCOME, "months", "died")], labels=["response"], covariates=["age", "stage"]
    )
    return import_cohort(workspace, name, [simulated.cells], simulated.clinical, options, simulated=True)
