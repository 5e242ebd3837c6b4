"""Methods paragraphs, from what a screen or a run recorded of itself."""

from stratascope.errors import counted, listed
from stratascope.models.registry import Estimator
from stratascope.results.findings import covariates_text, tests_of
from stratascope.results.screens import adjustment, ratio_name
from stratascope.stats.significance import SMALLEST_GROUP
from stratascope.store.derived import Screen
from stratascope.store.run import Run

_TESTS = {
    "cross-validated": "Since folds share training data, chi-squares for groups that the model made were halved, and "
    "intervals widened by √2.",
    "external": "No patient here took part in training, so the usual tests apply.",
    "no": "The outputs are not known to be held out, so no p-value or accuracy is given for them.",
}


def _model(run: Run) -> list[str]:
    estimator = Estimator.of("outcome", run.meta["model"], run.meta["settings"])
    settings = estimator.settings
    sentences = [
        f"Each image of at least {settings.min_cells} cells became a Delaunay graph, less its longest 2.5% of edges.",
        *settings.methods(estimator.spec.title),
    ]
    if run.meta["kind"] == "trained":
        sentences.append(
            f"Patients were divided into {run.patients['fold'].nunique()} folds, and each was scored by the model that "
            "never saw them. Scaling, tuning and calibration were fitted within training folds."
        )
        clusters = (
            f"Held-out embeddings were mapped by UMAP and clustered by Leiden at resolution {settings.resolution:g}."
        )
    else:
        sentences.append("The model was trained on another cohort.")
        clusters = "Patients took the clusters of their nearest training patients."
    return [*sentences, clusters] if "cluster" in run.patients else sentences


def methods_paragraph(run: Run) -> str:
    cohort, samples = run.cohort, run.cohort.samples_of(run.patients.index)
    inputs = counted(len(cohort.markers), "marker") if cohort.markers else counted(len(cohort.cell_types), "cell type")
    if cohort.is_wide:
        inputs += f" ({len(cohort.panel)} of them, chosen by their variance without any outcome, were models' inputs)"
    tissue = (
        f", with {counted(len(samples), 'image')}, {samples['cells'].sum():,} cells and {inputs}"
        if len(samples)
        else ""
    )
    sentences = [
        "The cohort has "
        f"{counted(len(run.patients), 'simulated patient' if cohort.meta['simulated'] else 'patient')}{tissue}."
    ]
    if "settings" in run.meta:
        sentences += _model(run)
    else:
        sentences.append("The model's outputs were computed elsewhere, and loaded.")
    if run.info:
        test = "chi-square" if run.info.classes else "log-rank"
        sentences += [f"Groups were compared in '{run.info.name}' by the {test} test.", _TESTS[run.held_out]]
        sentences.append(
            f"With a group of under {SMALLEST_GROUP} patients, plain tests permuted the patients, and corrected ones "
            "left that group out."
        )
        if run.batches(run.with_outcome()[0].index) is not None:
            sentences.append("Tests of the tissue compared patients within batches.")
        if "added_p" in tests_of(run) and (covariates := covariates_text(run)):
            sentences.append(f"The score's added value was tested given {covariates}, on complete cases.")
    if run.has("profiles"):
        sentences.append(
            "Features were compared by rank-sum tests on patients' means, with Benjamini and Hochberg's FDR."
        )
    versions = ", ".join(f"{name} {run.meta['versions'][name]}" for name in ("stratascope", "torch", "scanpy"))
    return " ".join([*sentences, f"Software: {versions}."])


def screen_paragraph(screen: Screen) -> str:
    design, tests = screen.meta["design"], screen.tests
    families = listed([f"{family} ({count:,})" for family, count in tests["measurements"].iloc[2:].items()])
    sentences = [
        f"The tissue of {counted(design['patients'], 'patient')} was measured without outcomes, and each patient's "
        f"samples were pooled. The families of measurements were {families}.",
        f"Each measurement's normal scores were tested against '{screen.info.name}' by {design['permutations']:,} "
        f"permutations of the patients{' within batches' * design['within_batches']}, with the seed {design['seed']}.",
    ]
    if adjusted := adjustment(screen):
        sentences.append(
            f"To allow for {adjusted}, residuals were permuted (Freedman and Lane, 1983) among complete cases of "
            "like risk."
        )
    sentences += [
        "Each family's sum and maximum of squared statistics were joined by Cauchy's combination (Liu and Xie, 2020), "
        "which was ranked among the same permutations. Single measurements have Westfall and Young's (1993) "
        "family-wise p, and Benjamini and Hochberg's (1995) FDR.",
        f"Effects are {ratio_name(screen)}s for one SD of the normal scores.",
        "Arrangement was tested in the same way on contacts and clustering, allowing for the shares of cell types that "
        "best explained the outcome.",
        f"The cohort has had {counted(Screen.count(screen.cohort), 'screen')}.",
    ]
    return " ".join(sentences)
