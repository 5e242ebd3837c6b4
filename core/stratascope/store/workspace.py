"""The folder that holds cohorts, runs and jobs."""

import os
import re
import secrets
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from stratascope.errors import InputError, some
from stratascope.store.cohort import Cohort
from stratascope.store.run import RUN_FILE, Run

WORKSPACE_VARIABLE = "STRATASCOPE_WORKSPACE"
IMPORT_FOLDER_VARIABLE = "STRATASCOPE_IMPORT_FOLDER"
_NAME = re.compile(r"\w([\w .+-]{0,78}\w)?")


def checkout() -> Path | None:
    """The repository's top level, where the package runs from one."""
    top = Path(__file__).resolve().parents[3]
    return top if (top / "core" / "stratascope").is_dir() and (top / "app.py").exists() else None


def new_id() -> str:
    """Ids sort in order of creation."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Self:
        """The given folder; else the one that the environment names; else the checkout's or the user's own."""
        top = checkout()
        default = top / "data" / "workspace" if top else Path.home() / "stratascope-workspace"
        return cls(Path(folder or os.environ.get(WORKSPACE_VARIABLE) or default).expanduser().resolve())

    def cohort_path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"'{name}' cannot name a cohort. Use up to 80 letters, digits, spaces and . _ + -, "
                "with a letter or digit at each end."
            )
        return self.folder / "cohorts" / f"{name}.duckdb"

    def cohort_names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("cohorts/*.duckdb"))

    def cohort(self, name: str) -> Cohort:
        if name not in (names := self.cohort_names()):
            known = f"It has {some(names)}." if names else "Import one first."
            raise InputError(f"The workspace {self.folder} has no cohort '{name}'. {known}")
        return Cohort.open(self.cohort_path(name))

    def new_run_path(self, cohort: Cohort) -> Path:
        return self.folder / "runs" / cohort.name / new_id() / RUN_FILE

    def runs(self, cohort_name: str | None = None) -> list[Run]:
        """Newest first."""
        paths = [p for p in self.folder.glob(f"runs/*/*/{RUN_FILE}") if cohort_name in (None, p.parents[1].name)]
        return [Run.open(path) for path in sorted(paths, key=lambda path: path.parent.name, reverse=True)]

    def run(self, cohort_name: str, run_id: str | None = None) -> Run:
        """The run with this id; with none, the cohort's newest."""
        runs = self.runs(self.cohort(cohort_name).name)
        if not runs:
            raise InputError(f"The cohort '{cohort_name}' has no run yet. Train it first.")
        for run in runs:
            if run_id in (None, run.id):
                return run
        raise InputError(f"The cohort '{cohort_name}' has no run '{run_id}'. It has {some(run.id for run in runs)}.")

    def trained_run(self, cohort_name: str, run_id: str | None = None) -> Run:
        """The run with this id; with none, the newest that has a model."""
        runs = [self.run(cohort_name, run_id)]
        for run in runs if run_id else self.runs(cohort_name):
            if run.has("models"):
                return run
        raise InputError(
            f"The run '{runs[0].title}' holds outputs but no model. This needs a run that was trained here."
        )

    def delete_run(self, run: Run) -> None:
        run.path.unlink()  # first, so that the run vanishes at once
        shutil.rmtree(run.path.parent, ignore_errors=True)

    def delete_cohort(self, name: str) -> None:
        cohort = self.cohort(name)
        for run in self.runs(name):
            self.delete_run(run)
        cohort.path.unlink()
