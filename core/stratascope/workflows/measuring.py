"""Measure a cohort's samples and patients, and map the patients by their measurements. No outcome is read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from stratascope.data.graph import Graph
from stratascope.data.tissue import Image, in_chunks
from stratascope.errors import InputError, counted
from stratascope.progress import Done, Progress, stage
from stratascope.spatial.clustering import MIN_MAPPED, map_columns, map_patients
from stratascope.spatial.design import ASSUMED_SPACING, Design, Glimpse
from stratascope.spatial.families import (
    MAX_CONTACT_POPULATIONS,
    MAX_MARKERS_BY_POPULATION,
    MAX_POPULATIONS,
    catalogue_of,
)
from stratascope.spatial.patches import patch_order
from stratascope.spatial.terms import Block, Sample
from stratascope.stats.screening import agreement_of_samples, normal_scores
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Measurements, PatientMap, Screen, measuring_key
from stratascope.store.preferences import features_of, preferences_of

MAP_COMPONENTS = 10
MAP_RESOLUTION = 0.8
_VALUES_A_READ = 2_000_000
_CELLS_A_READ = 25_000
_MAX_CELLS_IN_THREADS = 600_000
_WRITING_MEMORY = "400MB"
_NO_GRAPH = Graph(np.zeros(1, np.int64), np.empty(0, np.int32))


def over_samples[Result](
    cohort: Cohort, markers: Sequence[str], work: Callable[[Image], Result], done: Done
) -> Iterator[Result]:
    """The work on each sample in order, a few at a time. Cells come in order of position, and without their graph."""
    sizes = cohort.samples["cells"]
    chunks = in_chunks(sizes.to_numpy(), min(_CELLS_A_READ, _VALUES_A_READ // max(1, len(markers))))

    def on_chunk(rows: np.ndarray) -> list[Result]:
        results = []
        for sample, arrays in cohort.cell_arrays(sizes.index[rows], markers).items():
            order = patch_order(arrays["xy"], arrays["values"], arrays["cell"])
            results.append(
                work(Image(sample, graph=_NO_GRAPH, **{name: arrays.pop(name)[order] for name in list(arrays)}))
            )
        return results

    threads = int(np.clip(_MAX_CELLS_IN_THREADS // sizes.max(), 1, cpu_count()))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for number, results in enumerate(pool.map(on_chunk, chunks, buffersize=2 * threads), 1):
            yield from results
            done(number / len(chunks))


def _long(values: np.ndarray, key: str, index: pd.Index) -> pd.DataFrame:
    """By measurement, so that reading one skips the rest."""
    numbers, rows = np.nonzero(np.isfinite(values.T))
    return pd.DataFrame({key: index[rows], "number": numbers.astype(np.int32), "value": values[rows, numbers]})


def _catalogue(blocks: Sequence[Block]) -> pd.DataFrame:
    rows = [
        {"family": block.family, "definition": block.definition, "is_share": block.is_share, **vars(own)}
        for block in blocks
        for own in block.measurements
    ]
    table = pd.DataFrame(rows).rename(columns={"name": "measurement"}).rename_axis("number").reset_index()
    repeat = table.groupby("measurement").cumcount()  # users' names for types and markers can make two alike
    table["measurement"] += repeat.map(lambda count: f" ({count + 1})" if count else "")
    return table.astype({"niche": "Int64"} | dict.fromkeys(["first", "second", "marker"], "string"))


def _design(cohort: Cohort, done: Done) -> Design:
    features, chosen, cells = features_of(cohort), preferences_of(cohort), cohort.samples["cells"].sum()
    glimpses = list(
        over_samples(cohort, features.markers, lambda image: Glimpse.of(image, features, len(image) / cells), done)
    )
    with threadpool_limits(1):
        ratios = [(first, second) for first, second in chosen.ratios]
        return Design.fit(glimpses, features, ratios)


def _notes(cohort: Cohort, design: Design) -> list[str]:
    notes, (markers, types) = [], (design.features.markers, design.features.types)
    if not types:
        notes.append("The cells have no types, so only markers are measured. Phenotype them to measure where they lie.")
    elif lacking := [name.lower() for name in ("Tumour", "Immune") if name not in design.compartments]:
        notes.append(
            f"No cell type is in the {' or '.join(lacking)} compartment. Set the compartments for mixing and zones."
        )
    if types and design.is_unit_assumed:
        notes.append(
            f"The unit of length is unknown, so the nearest cell is taken to be {ASSUMED_SPACING} µm away. "
            "Set the unit for true µm."
        )
    if len(design.populations) > MAX_POPULATIONS:
        notes.append(
            f"Contacts are of up to {MAX_CONTACT_POPULATIONS} compartments and commonest types. Clustering, distances, "
            f"zones and markers are of {MAX_POPULATIONS}."
        )
    if cohort.is_wide:
        notes.append(f"Every marker has its mean in all cells. The rest is of the {len(markers)} that models take.")
    if len(markers) > MAX_MARKERS_BY_POPULATION:
        notes.append(f"Markers by cell type are the {MAX_MARKERS_BY_POPULATION} most variable.")
    return notes


def measure_cohort(cohort: Cohort, progress: Progress) -> Measurements:
    """The cohort's measurements as it is now, made if they are not stored yet."""
    if cohort.samples.empty:
        raise InputError(f"The cohort '{cohort.name}' has no cells to measure.")
    if found := Measurements.current(cohort):
        return found
    key, samples = measuring_key(cohort), cohort.samples
    design = _design(cohort, stage(progress, "Finding niches and thresholds", 0, 0.15))
    others = pd.Index(cohort.markers).difference(cohort.panel, sort=False)
    measures = catalogue_of(design, others.tolist())

    def measured(image: Image) -> tuple[np.ndarray, pd.DataFrame]:
        sample = Sample(image, design)
        places = {
            name: np.int8(-1) if own is None else own.astype(np.int8)
            for name, own in (("niche", sample.niche), ("zone", sample.zone))
        }
        return measures.totals(sample), pd.DataFrame({"sample": np.int32(image.sample), "cell": image.cell, **places})

    with Measurements.writing(cohort, key, memory=_WRITING_MEMORY) as writer:
        catalogue = _catalogue(measures.blocks)
        totals = np.empty((len(samples), 2, len(catalogue)))
        results = over_samples(cohort, cohort.panel, measured, stage(progress, "Measuring", 0.15, 0.8))
        for rows in in_chunks(samples["cells"].to_numpy(), _MAX_CELLS_IN_THREADS):
            own, places = zip(*islice(results, len(rows)), strict=True)
            totals[rows] = own
            writer.put("places", pd.concat(places))
        next(results, None)
        if len(others):
            summed, numbers = cohort.sample_sums(), [cohort.marker_numbers[name] for name in others]
            totals[:, :, -len(others) :] = np.stack([summed.sums[:, numbers], summed.counts[:, numbers]], axis=1)
        patient, patient_ids = pd.factorize(samples["patient_id"])
        by_sample = measures.finished(measures.ratios(totals))
        pooled = pd.DataFrame(totals.reshape(len(samples), -1)).groupby(patient).sum().to_numpy()
        by_patient = measures.finished(measures.ratios(pooled.reshape(len(patient_ids), 2, -1)))
        catalogue["agreement"] = agreement_of_samples(by_sample, patient)
        writer.put("catalogue", catalogue[np.isfinite(by_patient).any(axis=0)])
        writer.put("patient_values", _long(by_patient, "patient_id", patient_ids))
        writer.put("sample_values", _long(by_sample, "sample", samples.index))
        if design.niches:
            make_up = pd.DataFrame(design.niches.make_up[:, :-1], columns=cohort.cell_types)
            make_up = (
                make_up.rename_axis("niche")
                .melt(ignore_index=False, var_name="cell_type", value_name="share")
                .reset_index()
            )
            writer.put(
                "niches", make_up.assign(name=np.array(design.niches.names(cohort.cell_types))[make_up["niche"]])
            )
        writer.meta |= {
            "populations": {own.name: own.codes for own in design.populations},
            "remarks": _notes(cohort, design),
        }
        writer.meta["thresholds"] = [float(cut) if np.isfinite(cut) else None for cut in design.thresholds]
    _drop_unused(cohort, key)
    return Measurements.open(Measurements.path_of(cohort, key))


def _drop_unused(cohort: Cohort, key: str) -> None:
    """Earlier measurements that no screen rests on."""
    used = {key, *(screen.meta["measurements"] for screen in Screen.all_of(cohort))}
    for earlier in (*Measurements.all_of(cohort), *PatientMap.all_of(cohort)):
        if earlier.name not in used:
            earlier.path.unlink(missing_ok=True)


def map_by_measurements(measurements: Measurements, progress: Progress) -> None:
    """A UMAP and Leiden clusters of the leading principal components, with each family weighing the same."""
    values = measurements.by_patient().dropna(how="all")
    if measurements.map is not None or len(values) < MIN_MAPPED:
        return
    progress(0.85, "Mapping patients")
    family = measurements.catalogue["family"]
    scores = normal_scores(values.to_numpy()) / np.sqrt(family.map(family.value_counts()).to_numpy())
    left, sizes, _ = np.linalg.svd(scores, full_matrices=False)
    columns = map_columns(*map_patients((left * sizes)[:, :MAP_COMPONENTS], None, MAP_RESOLUTION, 0))
    with PatientMap.writing(measurements.cohort, measurements.name) as writer:
        writer.put("map", pd.DataFrame(columns, values.index).reset_index())


def describe(measurements: Measurements) -> list[str]:
    """What was measured, in a few sentences."""
    catalogue, patients = measurements.catalogue, measurements.cohort.samples["patient_id"].nunique()
    sizes = ", ".join(f"{family} {count:,}" for family, count in catalogue["family"].value_counts(sort=False).items())
    lines = [f"{counted(len(catalogue), 'measurement')} of {counted(patients, 'patient')}: {sizes}."]
    if catalogue["agreement"].notna().any():
        lines.append(
            f"A patient's samples agree with a median intraclass correlation of {catalogue['agreement'].median():.2f}, "
            "where 1 is perfect and 0 is chance."
        )
    if (mapped := measurements.map) is not None:
        lines.append(f"By them the patients form {counted(mapped['cluster'].nunique(), 'cluster')}.")
    return lines + measurements.meta["remarks"]
