"""The five views of a run, each as a few exhibits to choose among."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from stratascope.data.outcomes import Classes, Survival
from stratascope.figures.accuracy import calibration_plot, intervals_plot
from stratascope.figures.markers import heatmap, volcano
from stratascope.figures.patients import class_rates, patient_map
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.survival import kaplan_meier_plot
from stratascope.figures.tissue import Layers, Overlays, important_cells, tissue_plot
from stratascope.results.captions import survival_notes
from stratascope.results.findings import METRIC_NAMES, model_titles
from stratascope.selection.divisions import as_colours, colourings, model_groups
from stratascope.selection.filters import Facets
from stratascope.selection.origins import batches_for, inflation_of
from stratascope.stats.batches import patient_batches
from stratascope.stats.calibration import default_horizon, reliability, survival_calibration
from stratascope.stats.cox import hazard_ratios
from stratascope.stats.markers import differential, group_profile, marker_means, type_shares
from stratascope.stats.metrics import headline_metric
from stratascope.stats.significance import compare_groups, comparison_text
from stratascope.stats.summaries import curves_by_group, rates_by_group
from stratascope.store.run import Run

MAX_SAMPLES = 12
_MAX_FEATURES = 50


@dataclass(frozen=True)
class Exhibit:
    name: str
    caption: str
    figures: list[go.Figure] = field(default_factory=list)


def samples_to_show(run: Run) -> pd.Index:
    """The largest image of patients who are spread evenly from the lowest score to the highest."""
    samples = (
        run.cohort.samples_of(run.patients.index).sort_values("cells", ascending=False).drop_duplicates("patient_id")
    )
    if "score" in run.patients:
        samples = samples.iloc[np.argsort(-run.patients.loc[samples["patient_id"], "score"].to_numpy())]
    return samples.index[np.linspace(0, len(samples) - 1, min(MAX_SAMPLES, len(samples))).round().astype(int)]


def map_view(run: Run) -> Iterator[Exhibit]:
    for name, values in colourings(run)[0].items() if "umap_1" in run.patients else ():
        caption = "Each point is a patient, near those whose tissue the model sees as alike."
        yield Exhibit(name, caption, [patient_map(run.patients, as_colours(values))])


def survival_view(run: Run) -> Iterator[Exhibit]:
    if (info := run.info) is None:
        return
    facets = Facets.of(run.cohort, run, {})
    for name, every in facets.groupings(without=info.columns).items():
        if (groups := every.dropna()).index.intersection(run.with_outcome()[0].index).empty:
            continue
        patients, outcome = run.with_outcome(groups.index)
        groups, inflation = groups[patients.index], inflation_of(facets.origins[name], run.cohort, info)
        batch = batches_for(facets.origins[name], run.cohort, groups.index)
        test = compare_groups(groups.cat.codes.to_numpy(), outcome, inflation, batch)
        if isinstance(outcome, Survival):
            notes = survival_notes(test, hazard_ratios(groups.to_frame("group"), outcome, inflation, batch))
            figure = kaplan_meier_plot(curves_by_group(groups, outcome), info.unit, notes)
        else:
            figure = class_rates(rates_by_group(groups, outcome))
        corrected = ", corrected for cross-validation" if inflation == 2 else ""
        yield Exhibit(name, comparison_text(test, outcome, corrected), [figure])


def markers_view(run: Run) -> Iterator[Exhibit]:
    if not run.has("profiles") or (groups := next(iter(model_groups(run).values()), None)) is None:
        return
    cohort, profiles = run.cohort, run.table("profiles")
    profiles, where = (
        (profiles[profiles["important"]], "important regions") if run.has("cells") else (profiles, "all cells")
    )
    values = marker_means(profiles, cohort.markers) if cohort.markers else type_shares(profiles, cohort.cell_types)
    values = values.reindex(groups.index)
    caption = (
        f"In {where}. Descriptive: the model chose these groups from the same features, so this shows what it saw."
    )
    for name in groups.cat.remove_unused_categories().cat.categories[::-1]:
        sides = values[groups == name], values[groups.notna() & (groups != name)]
        table = differential(*sides, patient_batches(cohort.samples, pd.concat(sides).index))
        tested = run.held_out != "no" and table[["q", "difference"]].notna().all(axis=1).any()
        drawn = table.head(_MAX_FEATURES).sort_values("difference")["feature"]
        figures = [volcano(table, name, "all others")] if tested else []
        yield Exhibit(
            f"{name} against all others", caption, [*figures, heatmap(group_profile(values, groups)[drawn], "SD")]
        )


def calibration_view(run: Run) -> Iterator[Exhibit]:
    if run.info is None or run.held_out == "no" or "score" not in run.patients:
        return
    (patients, outcome), figures = run.with_outcome(), []
    if isinstance(outcome, Survival) and run.has("survival"):
        predicted = run.survival().loc[patients.index]
        if (horizon := default_horizon(outcome, predicted.columns.to_numpy(float), run.meta["unit"])) is not None:
            bins = survival_calibration(predicted[horizon].to_numpy(), outcome, horizon)
            figures.append(calibration_plot(bins, f"survival at {horizon:g} {run.meta['unit'] or ''}"))
    elif isinstance(outcome, Classes) and (column := f"probability_{len(outcome.names) - 1}") in patients:
        bins = reliability(patients[column].to_numpy(), outcome.label == len(outcome.names) - 1)
        figures.append(calibration_plot(bins, f"share of {outcome.names[-1]}"))
    titles = model_titles(run)
    rows = run.metrics().loc[lambda rows: rows["metric"] == headline_metric(outcome)].replace({"model": titles})
    figures.append(intervals_plot(rows, METRIC_NAMES[headline_metric(outcome)], titles[run.meta["model"]], 0.5))
    yield Exhibit("", "Predicted against observed on held-out patients, and the model beside its baselines.", figures)


def tissue_view(run: Run, sample_ids: pd.Series) -> Iterator[Exhibit]:
    layers, samples = Layers(run.cohort, run), run.cohort.samples.reset_index().set_index("sample_id").loc[sample_ids]
    pairs = [layers.of_kind("importance", "signed")[:2], layers.of_kind("marker")[:2]]
    for sample_id, sample in samples.iterrows():
        cells = layers.cells([sample["sample"]], [*pairs[0], *pairs[1]], "important")
        overlays = Overlays(important_cells(cells), scale_bar=ScaleBar.of(run.cohort))
        panels = [[layers.panel(cells, title) for title in pair] for pair in pairs if pair]
        patient = run.patients.loc[sample["patient_id"]]
        facts = f", score {patient['score']:+.2f}" if "score" in patient else ""
        facts += f", cluster {patient['cluster']}" if "cluster" in patient else ""
        caption = (
            f"{len(cells):,} cells of {sample['patient_id']}. Outlines enclose the most important cells; orange "
            "cells raise "
            f"the score and blue cells lower it. The report holds {len(samples)} of {len(run.cohort.samples):,} images."
        )
        yield Exhibit(f"{sample_id}{facts}", caption, [tissue_plot(cells, pair, overlays) for pair in panels])
