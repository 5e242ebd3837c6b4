"""Score, place and explain another cohort with a trained run."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from stratascope.data.cautions import Caution, Code
from stratascope.data.tissue import Features
from stratascope.errors import InputError, counted, some
from stratascope.evaluation.cross_validation import OutOfFold
from stratascope.evaluation.parallel import one_thread_each
from stratascope.progress import Progress, stage
from stratascope.readers.copies import find_copies
from stratascope.readers.options import DAYS_IN
from stratascope.readers.values import match_column
from stratascope.results.findings import has_signal
from stratascope.spatial.clustering import map_columns, place
from stratascope.stats.calibration import time_grid
from stratascope.stats.significance import SMALLEST_GROUP
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.preferences import preferences_of
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace
from stratascope.workflows.patient_results import Results, write_run
from stratascope.workflows.stored_folds import explanation_tables, reference_columns, risk_cuts, stored_folds
from stratascope.workflows.tissues import loaded_tissue, read_images, usable_samples

FAR_IN_DEVIATIONS = 5
COHORT_SHIFT_IN_DEVIATIONS = 1.5
SAME_UNIT_WITHIN = 1.5  # times the spacing of cells
_IMAGES_FOR_SPACING = 12


def _same_name(name: str, among: list[str]) -> str | None:
    """Case and spaces aside. Signs count, since CD8+ is not CD8-."""
    if name in among:
        return name
    spelt = {
        own: own.replace("+", " plus ").replace("-", " minus ") if own[-1] in "+-" else own for own in [name, *among]
    }
    found = match_column(spelt[name], [spelt[own] for own in among])
    return next((own for own in among if spelt[own] == found), None)


def _features(source: Cohort, cohort: Cohort, needs_types: bool) -> tuple[Features, list[Caution]]:
    """The model's markers and cell types, under the new cohort's names for them."""
    markers = {name: _same_name(name, cohort.markers) for name in source.panel}
    if missing := [name for name, found in markers.items() if found is None]:
        raise InputError(f"The model needs the marker {some(missing, 60)}, which '{cohort.name}' does not have.")
    types = [_same_name(name, cohort.cell_types) or name for name in source.cell_types]
    features, cells = Features(list(filter(None, markers.values())), types), cohort.samples["cells"].sum()
    if empty := [
        name for name in features.markers if cohort.meta["missing_values"][cohort.marker_numbers[name]] == cells
    ]:
        raise InputError(f"The model needs the marker {some(empty)}, which is empty in '{cohort.name}'.")
    if source.markers and not needs_types:
        return features, []
    if not set(types) & set(cohort.cell_types):
        raise InputError(
            f"The model needs the cell types {some(source.cell_types)}, and '{cohort.name}' has none of them."
            + (" Give its cells those types, or train without types." if source.markers else "")
        )
    unknown = [name for name in cohort.cell_types if name not in types]
    return features, [Caution(Code.UNKNOWN_TYPES, {"types": unknown})] if unknown else []


def _spacing(cohort: Cohort, samples: pd.DataFrame) -> float:
    """The median length of an edge, in a few images."""
    images = read_images(cohort, samples.index[:: -(-len(samples) // _IMAGES_FOR_SPACING)], Features())
    lengths = np.concatenate([np.hypot(*np.subtract(*image.xy[np.array(image.graph.pairs)]).T) for image in images])
    return float(np.median(lengths[lengths > 0])) if lengths.any() else np.nan


def _stretch(run: Run, cohort: Cohort, samples: pd.DataFrame) -> tuple[float, list[str]]:
    """What takes the new positions to the unit of the training cohort's, and a note if that is a guess."""
    then, now = (preferences_of(own).microns_per_unit for own in (run.cohort, cohort))
    if then and now:
        return now / then, []
    ratio = _spacing(run.cohort, run.cohort.samples_of(run.patients.index)) / _spacing(cohort, samples)
    if not abs(np.log(ratio)) > np.log(SAME_UNIT_WITHIN):
        return 1, []
    return ratio, [
        f"A unit of length is unknown, so positions were multiplied by {ratio:.2g} to space the cells as in training. "
        "Set both cohorts' units to be sure."
    ]


def _outcome(run: Run, cohort: Cohort, name: str | None) -> OutcomeInfo | None:
    """The named outcome; else the one of the model's name; else the only one of its kind."""
    trained = OutcomeInfo(**run.meta["outcome"])

    def fits(info: OutcomeInfo) -> bool:
        if trained.classes is None or info.classes is None:
            return trained.classes is info.classes
        return set(map(str.casefold, info.classes)) <= set(map(str.casefold, trained.classes))

    if name is not None:
        if not fits(info := cohort.outcome_info(name)):
            kind = f"the classes {some(trained.classes)}" if trained.classes else "survival"
            raise InputError(f"The model predicts {kind}, which the outcome '{name}' is not.")
        return replace(info, classes=trained.classes)
    alike = [info for info in cohort.outcomes.values() if fits(info)]
    alike = [info for info in alike if info.name.casefold() == trained.name.casefold()] or alike
    if len(alike) > 1:
        raise InputError(f"Name the outcome to validate against with --outcome: {some(info.name for info in alike)}.")
    return replace(alike[0], classes=trained.classes) if alike else None


def _folds_of_seen(run: Run, cohort: Cohort, markers: list[str]) -> pd.Series:
    """The fold that held out each patient whom the run trained on. A patient is known by their tissue alone."""
    pairs = np.array(find_copies(cohort, run.cohort, markers), int).reshape(-1, 2)
    own, trained = cohort.samples.loc[pairs[:, 0], "patient_id"], run.cohort.samples.loc[pairs[:, 1], "patient_id"]
    folds = run.patients["fold"].reindex(trained).set_axis(own).dropna().groupby(level=0)
    if len(mixed := folds.nunique().loc[lambda count: count > 1]):
        raise InputError(
            f"The patient {some(mixed.index)} has images of several training patients, so no model is blind to it."
        )
    return folds.first()


def _check_one_unit(run: Run, cohort: Cohort, info: OutcomeInfo) -> None:
    """Weeks and months, the closest units, differ by a factor of over four."""
    then, now = run.cohort.outcome_rows(run.meta["outcome"]["name"])["time"], cohort.outcome_rows(info.name)["time"]
    if len(now) >= SMALLEST_GROUP and not 1 / 3.5 < now.median() / then.median() < 3.5:
        raise InputError(
            f"The median time is {now.median():g} here and was {then.median():g} in training, and a time unit is "
            "unknown. Import the cohort that lacks one again, with --time-unit."
        )


def _shift(run: Run, means: pd.DataFrame) -> tuple[pd.DataFrame, list[Caution]]:
    """Each patient's most unusual input, in standard deviations over the training patients, and warnings."""
    trained = run.table("inputs").pivot(index="patient_id", columns="feature", values="mean")[means.columns]
    spread = np.hypot(trained.std(), 0.1 * trained.std().mean())
    z, known_z = (means - trained.mean()) / spread, (trained - trained.mean()) / spread
    beyond = (z.abs() > np.maximum(FAR_IN_DEVIATIONS, 1.25 * known_z.abs().max())).any(axis=1)
    table = pd.DataFrame({"feature": z.abs().idxmax(axis=1), "deviations": z.abs().max(axis=1), "unlike": beyond})
    warnings = []
    # The allowance for few patients keeps one ordinary patient from passing for a shifted cohort.
    if shifted := list(z.columns[z.median().abs() > COHORT_SHIFT_IN_DEVIATIONS + 4 / np.sqrt(len(z))]):
        warnings.append(Caution(Code.SHIFTED_COHORT, {"features": shifted}))
    if beyond.any():
        warnings.append(
            Caution(
                Code.UNUSUAL_PATIENTS, {"count": counted(beyond.sum(), "patient"), "patients": list(z.index[beyond])}
            )
        )
    return table.reset_index(), warnings


@one_thread_each()
def predict(workspace: Workspace, run: Run, cohort_name: str, outcome_name: str | None, progress: Progress) -> Run:
    with ExitStack() as stack:
        return write_run(workspace, _applied(workspace.cohort(cohort_name), run, outcome_name, progress, stack))


def _applied(cohort: Cohort, run: Run, outcome_name: str | None, progress: Progress, stack: ExitStack) -> Results:
    """The stack keeps the tissue until its explanations are written."""
    folds, digest, info = stored_folds(run), cohort.digest, _outcome(run, cohort, outcome_name)
    final = folds[-1]
    features, cautions = _features(run.cohort, cohort, final.model.needs_types)
    samples, patient_ids, notes = usable_samples(cohort, final.model.settings.min_cells)
    if samples.empty:
        raise InputError(f"'{cohort.name}' has no image with at least {final.model.settings.min_cells} cells.")
    fold = _folds_of_seen(run, cohort, list(features.markers)).reindex(patient_ids).astype("Int64")
    if seen := fold.notna().sum():
        notes.append(
            f"The run trained on {counted(seen, 'patient')} of these, so the fold that held each out scores them."
        )
    if namesakes := patient_ids[fold.isna()].isin(run.with_outcome()[0].index).sum():
        notes.append(f"Scored as new: {counted(namesakes, 'patient')} with a training patient's id but other tissue.")
    stretch, guessed = _stretch(run, cohort, samples)
    features, notes = replace(features, stretch=stretch), notes + guessed
    scored_by = fold.fillna(len(folds)).to_numpy(int) - 1

    tissue = stack.enter_context(
        loaded_tissue(cohort, samples, features, stage(progress, "Building cell graphs", 0, 0.2))
    )
    result = OutOfFold.of(tissue, [replace(own, test=np.flatnonzero(scored_by == n)) for n, own in enumerate(folds)])
    tables, names = {"cuts": risk_cuts(result.folds, patient_ids)}, run.cohort.features.names
    if run.has("inputs"):
        means = (final.model.score(tissue) if seen else result.scores[0]).input_means
        tables["shift"], unlike = _shift(run, pd.DataFrame(means, patient_ids, names))
        cautions += unlike
    columns = {"fold": fold, **reference_columns(result.reference)}
    if (embedding := result.embedding) is not None:
        backdrop, known = run.patients[["cluster", "umap_1", "umap_2"]], run.table("embedding").iloc[:, 1:].to_numpy()
        columns |= map_columns(
            *place(embedding, known, backdrop["cluster"].to_numpy(), backdrop.iloc[:, 1:].to_numpy())
        )
        tables["backdrop"] = backdrop.sort_values(["umap_1", "umap_2"])  # its order must not say who is who

    trained_unit, unit = run.meta["unit"], info and info.unit
    to_own_unit = DAYS_IN[trained_unit] / DAYS_IN[unit] if trained_unit and unit else 1
    if info and not info.classes and not (trained_unit and unit):
        _check_one_unit(run, cohort, info)
        notes.append(
            "A time unit is unknown, so both cohorts are taken to share one. Import with --time-unit to be sure."
        )
    times = time_grid(final.train_outcome, unit or trained_unit, to_own_unit)
    meta = {"title": f"{run.title}, trained on {run.cohort.name}", "kind": "applied", "notes": notes}
    meta |= {key: run.meta[key] for key in ("model", "classes", "settings")} | {"unit": unit or trained_unit}
    source = {"cohort": run.cohort.name, "run": run.id, "signal": has_signal(run)}
    return Results(
        cohort=cohort,
        cohort_digest=digest,
        info=info,
        held_out="cross-validated" if seen else "external",
        meta=meta | {"source": source},
        cautions=cautions,
        patients=pd.DataFrame(columns, patient_ids),
        predictions=result.predictions(run.meta["model"], times / to_own_unit),
        times=times,
        embedding=embedding,
        tables=tables,
        explanations=explanation_tables(
            tissue, result.folds, patient_ids, run.cohort.features.inputs, stage(progress, "Explaining", 0.3, 0.97)
        ),
    )
