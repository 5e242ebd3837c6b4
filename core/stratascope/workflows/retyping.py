"""Users' corrections of a cohort's cell types. Each makes a new version of the cohort, so none is ever lost."""

import math
from collections.abc import Mapping
from dataclasses import replace

from stratascope.errors import InputError, some
from stratascope.readers.cohort_import import MAX_CELL_TYPES
from stratascope.readers.values import need_column
from stratascope.settings import Gate
from stratascope.spatial.zones import COMPARTMENTS, guess_compartment
from stratascope.store.cohort import Cohort
from stratascope.store.derived import CellClusters, Measurements
from stratascope.store.labels import Retyping, put_retyped
from stratascope.store.preferences import change_preferences, preferences_of
from stratascope.store.workspace import Workspace
from stratascope.workflows.adding import writing_addition

RESTORABLE = ("previous", "imported")


def retype(
    workspace: Workspace, cohort: Cohort, retyping: Retyping, notes: list[str], source: Cohort | None = None
) -> list[str]:
    """Change the types of `source`, an earlier version, or else the present ones. Returns the notes and the result."""
    with writing_addition(workspace, cohort) as writer:
        writer.meta["cell_types"] = types = put_retyped(writer, source or cohort, retyping, MAX_CELL_TYPES)
        writer.meta["notes"] = cohort.meta["notes"] + notes
    return [*notes, f"The cell types are now {some(types, 40) or 'none'}."]


def restore_types(workspace: Workspace, name: str, which: str) -> list[str]:
    """Go back to the imported types, or to those before the last change."""
    cohort = workspace.cohort(name)
    if which not in RESTORABLE:
        raise InputError(f"The types to restore are {some(RESTORABLE)}, not '{which}'.")
    if cohort.labels is None:
        raise InputError(f"The cell types of '{name}' are still those of the import.")
    source = cohort.at(0 if which == "imported" else int(cohort.labels.path.stem) - 1)
    return retype(workspace, cohort, Retyping(), [f"Restored the {which} cell types."], source)


def use_niches(workspace: Workspace, measurements: Measurements) -> list[str]:
    if not (niches := measurements.niche_names):
        raise InputError("Niches need at least two cell types.")
    name, note = measurements.cohort.name, "The niches took the place of the cell types."
    notes = retype(workspace, workspace.cohort(name), Retyping(niches=measurements), [note])
    cohort = workspace.cohort(name)  # their names list several types, which would mislead the guess
    change_preferences(cohort, compartments={own: COMPARTMENTS[-1] for own in niches if own in cohort.cell_types})
    return notes


def edit_types(
    workspace: Workspace,
    name: str,
    *,
    renames: Mapping[str, str] = {},
    clusters: Mapping[int, str] = {},
    gate: Gate | None = None,
) -> list[str]:
    """The clusters first, then the gate, then the renames. Types that get one name are merged."""
    cohort, retyping = workspace.cohort(name), Retyping(renames=renames, clusters=clusters)
    new_names = [*renames.values(), *clusters.values(), *([gate.name] if gate else [])]
    if not new_names or not all(own.strip() for own in new_names):
        raise InputError("Say which cells change, and give each new type a name.")
    parents = {new: old for old, new in renames.items()} | ({gate.name: gate.within} if gate and gate.within else {})
    if unknown := [own for own in (*renames, *parents.values()) if own not in cohort.cell_types]:
        raise InputError(f"'{name}' has no cell type {some(set(unknown))}. It has {some(cohort.cell_types, 40)}.")
    found = CellClusters.find(cohort, CellClusters.NAME)
    if absent := set(clusters) - set(found.table("cluster_profiles")["cluster"] if found else ()):
        raise InputError(f"'{name}' has no cluster {some(sorted(absent))}. Its table 'cell-clusters' lists them.")
    notes = [f"Named cluster {number} '{new}'." for number, new in clusters.items()]
    if gate:
        if not math.isfinite(gate.threshold):
            raise InputError("The threshold must be a number, such as 1.5.")
        marker = need_column(gate.marker, cohort.markers, "The cohort's panel")
        retyping = replace(retyping, gate=(marker, gate.threshold, gate.within, gate.name))
        notes.append(f"Gated {gate.within or 'all'} cells with {marker} from {gate.threshold:g} up as '{gate.name}'.")
    notes += [f"Renamed '{old}' to '{new}'." for old, new in renames.items()]
    before = dict(zip(cohort.cell_types, preferences_of(cohort).compartments_of(cohort.cell_types), strict=True))
    notes = retype(workspace, cohort, retyping, notes)

    # A new name that tells no compartment keeps that of the type it came from.
    cohort = workspace.cohort(name)
    unplaced = [own for own in cohort.cell_types if own not in before and guess_compartment(own) == COMPARTMENTS[-1]]
    if inherited := {own: before[parents[own]] for own in unplaced if own in parents}:
        change_preferences(cohort, compartments=inherited)
    return notes
