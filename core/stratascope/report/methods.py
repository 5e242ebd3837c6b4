"""A methods paragraph, from what a run recorded of itself."""

from stratascope.errors import counted
from stratascope.settings import TrainSettings
from stratascope.stats.covariates import patient_batches
from stratascope.stats.findings import covariates_text, tests_of
from stratascope.stats.testing import SMALLEST_GROUP
from stratascope.store.run import Run

_LAYERS = {"pna": "PNA", "gat": "GAT", "gatv2": "GATv2", "transformer": "graph Transformer"}
_TESTS = {
    "cross-validated": "Since folds share training data, chi-squares for groups that the model made were halved, and "
    "intervals widened by √2.",
    "external": "No patient here took part in training, so the usual tests apply.",
    "no": "The outputs are not known to be held out, so no p-value or accuracy is given for them.",
}


def _model(run: Run, settings: TrainSettings) -> list[str]:
    detail = (
        f"aggregators {', '.join(settings.aggregators)}" if settings.layer == "pna" else counted(settings.heads, "head")
    )
    loss = "cross-entropy" if run.meta["classes"] else "the Cox partial likelihood with Efron's ties"
    sentences = [
        f"Each image of at least {settings.min_cells} cells became a Delaunay graph, less its longest 2.5% of edges.",
        f"SpaCEy, with {counted(settings.depth, _LAYERS[settings.layer] + ' layer')} ({detail}; width "
        f"{settings.width}; "
        f"dropout {settings.dropout:g}), was trained on {loss} for at most {counted(settings.epochs, 'epoch')} at a "
        f"learning rate of {settings.learning_rate:g} (seed {settings.seed})"
        + ("." if settings.network_only else ", and blended with linear models of means and contacts."),
    ]
    if settings.trials:
        sentences.append(
            f"Inside each training fold, {counted(settings.trials, 'trial')} of a search could change those sizes."
        )
    if run.meta["kind"] == "trained":
        sentences.append(
            f"Patients were divided into {run.patients['fold'].nunique()} folds, and each was scored and explained "
            "by the "
            "model that never saw them. Scaling, the stopping epoch and calibration were fitted within training folds."
        )
        sentences.append(
            f"Held-out embeddings were mapped by UMAP and clustered by Leiden at resolution {settings.resolution:g}."
        )
    else:
        sentences.append(
            "It was trained on another cohort, and patients took the clusters of their nearest training patients."
        )
    sentences.append(
        f"A cell's importance is the mean edge mask within {counted(settings.hops, 'hop')}, and the top "
        f"{100 * settings.important_share:g}% of each image count as important."
    )
    return sentences


def methods_paragraph(run: Run) -> str:
    cohort, samples = run.cohort, run.cohort.samples_of(run.patients.index)
    inputs = counted(len(cohort.markers), "marker") if cohort.markers else counted(len(cohort.cell_types), "cell type")
    tissue = f", with {counted(len(samples), 'image')}, {samples['cells'].sum():,} cells and {inputs}" * bool(
        len(samples)
    )
    sentences = [
        "The cohort has "
        f"{counted(len(run.patients), 'simulated patient' if cohort.meta['simulated'] else 'patient')}{tissue}."
    ]
    if "settings" in run.meta:
        sentences += _model(run, TrainSettings.from_json(run.meta["settings"]))
    else:
        sentences.append("The model's outputs were computed elsewhere, and loaded.")
    if run.info:
        test = "chi-square" if run.info.classes else "log-rank"
        sentences += [f"Groups were compared in '{run.info.name}' by the {test} test.", _TESTS[run.held_out]]
        sentences.append(
            f"With a group of under {SMALLEST_GROUP} patients, plain tests permuted the patients, and corrected ones "
            "left that group out."
        )
        if patient_batches(cohort.samples, run.with_outcome()[0].index) is not None:
            sentences.append("Tests of the tissue compared patients within batches.")
        if "added_p" in tests_of(run) and (covariates := covariates_text(run)):
            sentences.append(f"The score's added value was tested given {covariates}, on complete cases.")
    if run.has("profiles"):
        sentences.append(
            "Features were compared by rank-sum tests on patients' means, with Benjamini and Hochberg's FDR."
        )
    versions = ", ".join(f"{name} {run.meta['versions'][name]}" for name in ("stratascope", "torch", "scanpy"))
    return " ".join([*sentences, f"Software: {versions}."])
