"""The folder that holds cohorts, runs and jobs."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from filelock import FileLock

from stratascope.errors import InputError, some
from stratascope.store.cohort import Cohort
from stratascope.store.database import place
from stratascope.store.files import write_whole
from stratascope.store.run import RUN_FILE, Run
from stratascope.store.sections import ExpressionRun, Sections

WORKSPACE_VARIABLE = "STRATASCOPE_WORKSPACE"
IMPORT_FOLDER_VARIABLE = "STRATASCOPE_IMPORT_FOLDER"
_AWAITING = "awaiting-cohort"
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

    def new_cohort_path(self, name: str, kind: type[Cohort | Sections] = Cohort) -> Path:
        """Cohorts of cells and of sections share one set of names."""
        if not _NAME.fullmatch(name):
            raise InputError(
                f"'{name}' cannot name a cohort. Use up to 80 letters, digits, spaces and . _ + -, "
                "with a letter or digit at each end."
            )
        if name.casefold() in map(str.casefold, self.all_cohort_names()):
            raise InputError(f"The cohort '{name}' exists already. Choose another name, or delete it first.")
        return self.folder / kind.FOLDER / f"{name}.duckdb"

    def cohort_names(self, kind: type[Cohort | Sections] = Cohort) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{kind.FOLDER}/*.duckdb"))

    def holds_sections(self, name: str) -> bool:
        return name in self.cohort_names(Sections)

    def _cohort_path(self, name: str, kind: type[Cohort | Sections]) -> Path:
        if name in self.cohort_names(kind):
            return self.folder / kind.FOLDER / f"{name}.duckdb"
        if self.holds_sections(name):
            raise InputError(
                f"'{name}' is a cohort of sections. Use train-expression on it, or bridge it to a cohort of spots."
            )
        if name in self.cohort_names():
            raise InputError(f"'{name}' is a cohort of cells, and this needs one of sections.")
        known = f"It has {some(names)}." if (names := self.cohort_names(kind)) else "Import one first."
        raise InputError(f"The workspace {self.folder} has no cohort '{name}'. {known}")

    def cohort(self, name: str) -> Cohort:
        """With all that has been added to it."""
        return Cohort.open(self._cohort_path(name, Cohort)).latest()

    def sections(self, name: str) -> Sections:
        return Sections.open(self._cohort_path(name, Sections))

    def any_cohort(self, name: str) -> Cohort | Sections:
        return self.sections(name) if self.holds_sections(name) else self.cohort(name)

    def all_cohort_names(self) -> list[str]:
        return self.cohort_names() + self.cohort_names(Sections)

    def check_unchanged(self, cohort: Cohort | Sections, digest: str) -> None:
        """`digest` is the cohort's from when the work began."""
        if not cohort.path.exists() or type(cohort).open(cohort.path).digest != digest:
            raise InputError(f"The cohort '{cohort.name}' was deleted or replaced while this ran.")

    def new_run_path(self, cohort: Cohort | Sections, digest: str) -> Path:
        self.check_unchanged(cohort, digest)
        kind = Run if isinstance(cohort, Cohort) else ExpressionRun
        return self.folder / kind.FOLDER / cohort.name / new_id() / RUN_FILE

    def _runs[AnyRun: (Run, ExpressionRun)](self, kind: type[AnyRun], cohort_name: str | None) -> list[AnyRun]:
        paths = [
            p for p in self.folder.glob(f"{kind.FOLDER}/*/*/{RUN_FILE}") if cohort_name in (None, p.parents[1].name)
        ]
        paths.sort(key=lambda path: path.parent.name, reverse=True)
        return [kind.open(path) for path in paths if not self._is_awaiting(path.parent)]

    def _is_awaiting(self, run_folder: Path) -> bool:
        """Whether the run came ahead of a cohort that has not followed it."""
        try:
            identity = (run_folder / _AWAITING).read_text("utf-8")
        except FileNotFoundError:
            return False
        name = run_folder.parent.name
        return not (name in self.all_cohort_names() and self.any_cohort(name).identity == identity)

    def adopt(self, draft: Workspace, name: str) -> None:
        """Move in a cohort with its runs. They go first, unseen until it arrives, so a kill leaves all or nothing."""
        cohort, runs = draft.any_cohort(name), draft.all_runs(name)
        with FileLock(self.folder / ".adopting.lock"):
            target = self.new_cohort_path(name, type(cohort))
            for mark in list(self.folder.glob(f"*/*/*/{_AWAITING}")):
                if self._is_awaiting(mark.parent):
                    _remove_run(mark.parent)
            moved = [self.folder / run.FOLDER / name / run.id for run in runs]
            for run, folder in zip(runs, moved, strict=True):
                write_whole(run.path.with_name(_AWAITING), cohort.identity)
                folder.parent.mkdir(parents=True, exist_ok=True)
                run.path.parent.rename(folder)
            for beside in map(cohort.beside, ("additions", "derived")) if isinstance(cohort, Cohort) else ():
                if beside.exists():
                    (folder := self.folder / beside.relative_to(draft.folder)).parent.mkdir(parents=True, exist_ok=True)
                    beside.rename(folder)
            place(cohort.path, target)
            for folder in moved:
                (folder / _AWAITING).unlink()

    def runs(self, cohort_name: str | None = None) -> list[Run]:
        """Newest first."""
        return self._runs(Run, cohort_name)

    def expression_runs(self, cohort_name: str | None = None) -> list[ExpressionRun]:
        return self._runs(ExpressionRun, cohort_name)

    def all_runs(self, cohort_name: str | None = None) -> list[Run | ExpressionRun]:
        runs: list[Run | ExpressionRun] = [*self.runs(cohort_name), *self.expression_runs(cohort_name)]
        return sorted(runs, key=lambda run: run.id, reverse=True)

    def run(self, cohort_name: str, run_id: str | None = None, *, trained: bool = False) -> Run:
        """The run with this id; with none, the cohort's newest, or its newest that has a model."""
        return _pick(self.runs(self.cohort(cohort_name).name), cohort_name, run_id, trained)

    def expression_run(self, cohort_name: str, run_id: str | None = None, *, trained: bool = False) -> ExpressionRun:
        return _pick(self.expression_runs(self.sections(cohort_name).name), cohort_name, run_id, trained)

    def any_run(self, cohort_name: str, run_id: str | None = None) -> Run | ExpressionRun:
        return (
            self.expression_run(cohort_name, run_id)
            if self.holds_sections(cohort_name)
            else self.run(cohort_name, run_id)
        )

    def delete_run(self, run: Run | ExpressionRun) -> None:
        _remove_run(run.path.parent)

    def delete_cohort(self, name: str) -> None:
        kind: type[Cohort | Sections] = Sections if self.holds_sections(name) else Cohort
        cohort = kind(self._cohort_path(name, kind))  # unread, so that a damaged one can go too
        for run in self.all_runs(name):
            self.delete_run(run)
        cohort.path.unlink()  # first, so that it never shows without its additions
        for beside in ("groups", "underlays", "additions", "derived") if isinstance(cohort, Cohort) else ():
            shutil.rmtree(self.folder / beside / name, ignore_errors=True)
        if isinstance(cohort, Sections):
            with self.adding_images():
                pass

    @contextmanager
    def adding_images(self) -> Iterator[Callable[[Path], str]]:
        """Gives what copies an image in, under its hash. Images that no cohort names are then cleared away."""
        (folder := self.folder / "images").mkdir(parents=True, exist_ok=True)

        def keep(image: Path) -> str:
            with image.open("rb") as file:
                kept = folder / (hashlib.file_digest(file, "sha256").hexdigest()[:32] + image.suffix.lower())
            if not kept.exists():
                shutil.copyfile(image, kept.with_suffix(".part")).replace(kept)
            return kept.name

        with FileLock(self.folder / ".images.lock"):
            try:
                yield keep
            finally:
                with suppress(InputError):  # a damaged cohort may still need its images
                    used = {
                        image for name in self.cohort_names(Sections) for image in self.sections(name).sections["image"]
                    }
                    for path in (path for path in folder.iterdir() if path.name not in used):
                        path.unlink()
                        shutil.rmtree(self.folder / "features" / path.stem, ignore_errors=True)


def _remove_run(folder: Path) -> None:
    (folder / RUN_FILE).unlink(missing_ok=True)  # first, so that the run vanishes at once
    shutil.rmtree(folder, ignore_errors=True)


def _pick[AnyRun: (Run, ExpressionRun)](
    runs: list[AnyRun], cohort_name: str, run_id: str | None, trained: bool
) -> AnyRun:
    if not runs:
        raise InputError(f"The cohort '{cohort_name}' has no run yet. Train it first.")
    if not (named := [run for run in runs if run_id in (None, run.id)]):
        raise InputError(f"The cohort '{cohort_name}' has no run '{run_id}'. It has {some(run.id for run in runs)}.")
    if found := next((run for run in named if not trained or run.has("models")), None):
        return found
    raise InputError(f"The run '{named[0].title}' holds outputs but no model. This needs a run that was trained here.")
