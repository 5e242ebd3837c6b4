"""What every run's file records, whatever its model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stratascope.data.cautions import Caution
from stratascope.store.cohort import Cohort
from stratascope.store.database import Writer, writing
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace

_PACKAGES = (
    "stratascope",
    "torch",
    "torch-geometric",
    "numpy",
    "scipy",
    "numba",
    "scanpy",
    "squidpy",
    "umap-learn",
    "transformers",
)


@contextmanager
def writing_run(
    workspace: Workspace, cohort: Cohort | Sections, digest: str, cautions: Iterable[Caution], **options: Any
) -> Iterator[tuple[Writer, Path]]:
    """The writer of a new run, and where it will lie. `digest` is the cohort's from when the work began."""
    path, kind = workspace.new_run_path(cohort, digest), Run if isinstance(cohort, Cohort) else ExpressionRun
    with writing(path, workspace.folder, kind.TABLES, **options) as writer:
        yield writer, path
        writer.meta |= {
            "cohort": cohort.identity,
            "cohort_sha256": digest,
            "cohort_version": cohort.version if isinstance(cohort, Cohort) else 0,
            "warnings": [caution.to_json() for caution in cautions],
            "versions": {package: version(package) for package in _PACKAGES},
        }
