"""What a run found, in plain words."""

import pandas as pd

from stratascope.errors import counted, listed
from stratascope.models import registry
from stratascope.stats.metrics import WITHIN_BATCHES
from stratascope.stats.significance import LEVEL, Test
from stratascope.store.run import Run
from stratascope.store.sections import ExpressionRun

METRIC_NAMES = {
    "c_index": "C-index",
    "uno_c": "Uno's C-index",
    "time_auc": "Time-dependent AUC",
    "integrated_brier": "Integrated Brier score",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "brier": "Brier score",
}


def model_titles(run: Run) -> dict[str, str]:
    """What pages call each name in the run's `metrics`. A pack may hold a model that is not registered here."""
    specs, own = registry.specs("outcome"), run.meta["model"]
    titles = {own: own, "loaded": "Loaded outputs"} | {name: spec.title for name, spec in specs.items()}
    titles |= {part: title for spec in specs.values() for part, title in spec.part_titles.items()}
    return titles | {
        "clinical": "Clinical columns",
        f"clinical and {own}": f"Clinical columns and {titles[own]}",
        "positions shuffled": f"{titles[own]}, positions shuffled",
    }


def tests_of(run: Run) -> dict[str, Test]:
    stored = run.measured.meta.get("tests", {})
    return {name: Test.from_json(test) for name, test in stored.items()}


def covariates_text(run: Run) -> str:
    """The run's covariates by name. A pack counts those that it left behind."""
    unsent = run.measured.meta.get("unsent_covariates", 0)
    return listed([*run.covariates, *([f"{counted(unsent, 'column')} that the sender kept back"] if unsent else [])])


def added_text(test: Test, patients: int) -> str:
    """The p of an added value, with how many of the patients it rests on."""
    if test.patients in (None, patients):
        return str(test)
    return f"{test}, in the {test.patients:,} of {patients:,} patients with no value missing"


def _main_test(tests: dict[str, Test]) -> Test | None:
    """The exact test, where it had enough refits to be able to find anything."""
    exact = tests.get("exact_p")
    return exact if exact and not exact.withheld else tests.get("score_p")


def has_signal(run: Run) -> bool:
    test = _main_test(tests_of(run))
    return test is not None and test.found


def no_signal_reason(run: Run) -> str | None:
    """Why no patient may be given a risk. New patients too few to test go by what the model showed in training."""
    test = _main_test(tests_of(run))
    if "source" in run.meta and (test is None or test.withheld):
        return None if run.meta["source"]["signal"] else "This model showed no signal in the cohort that it trained on."
    if has_signal(run):
        return None
    is_untested = test is None or test.withheld
    return (
        f"{'This run could not be tested for a signal' if is_untested else 'This run shows no signal'}. {verdict(run)}"
    )


def verdict(run: Run) -> str:
    """One sentence."""
    tests = tests_of(run)
    main, added = _main_test(tests), tests.get("added_p")
    if run.info is None:
        return "These patients have no outcome to compare with, so nothing is tested."
    if main is None or main.withheld:
        return f"Nothing can be tested: {main.withheld if main else 'the run has no scores'}."
    outcome = f"the outcome '{run.info.name}'"
    if not main.found:
        within = " within batches" if main.within_batches else ""
        detail = (
            str(main) if main.favours else f"on patients it never saw, the model does no better than chance{within}"
        )
        return f"No evidence of a signal in the tissue for {outcome} ({detail})."
    found = f"The tissue goes with {outcome} ({main})"
    if added is None or added.withheld:
        return f"{found}{_on_space(run)}."
    given = f"{covariates_text(run) or 'them'} ({added_text(added, len(run.with_outcome()[1]))})"
    if added.found:
        return f"{found}, also after allowing for {given}{_on_space(run)}."
    return f"{found}, but after allowing for {given} there is no evidence that it adds to them."


def _on_space(run: Run) -> str:
    """Only shuffling can tell. A model also beats patient means by seeing what single cells are like."""
    gaps = run.metrics("differences")
    loss = gaps.loc[gaps["metric"].isin(["c_index", "auroc"]) & (gaps["model"] == "positions shuffled"), "ci_low"]
    if loss.empty:
        return ""
    if loss.iat[0] > 0:
        return ", and where the cells lie matters"
    return ", with no evidence that where the cells lie adds to which cells are there"


def network_text(run: Run) -> str | None:
    """What SpaCEy's network added to its other parts, by their paired difference."""
    gaps = run.metrics("differences").dropna(subset="value")
    gaps = gaps[gaps["metric"].isin(["c_index", "auroc"]) & (gaps["model"] == "without network")]
    if gaps.empty:
        return None
    gap = gaps.iloc[0]
    judged = "a clear gain" if gap["ci_low"] > 0 else "a clear loss" if gap["ci_high"] < 0 else "no clear difference"
    return (
        f"Adding the graph network to the model's other parts changes the {METRIC_NAMES[gap['metric']]} by "
        f"{gap['value']:+.3f} ({gap['ci_low']:+.3f} to {gap['ci_high']:+.3f}): {judged}."
    )


def details(run: Run) -> list[str]:
    """The figures behind the verdict."""
    metrics, tests, lines = run.metrics().dropna(subset="value"), tests_of(run), []
    ranking = metrics[metrics["metric"].isin(["c_index", "auroc"])].set_index("model")
    baselines = {
        "measurements": "The measurements alone have",
        "means": "Patient means alone have",
        "clinical": f"The clinical columns alone{f' ({covariates_text(run)})' if run.has('models') else ''} have",
    }
    own = run.meta["model"]
    subjects = {own: "On patients it never saw, the model has"} | {
        name: subject for name, subject in baselines.items() if name != own
    }
    for model, subject in subjects.items():
        if model in ranking.index:
            row = ranking.loc[model]
            name = "a C-index" if row["metric"] == "c_index" else "an AUROC"
            among = f", {row['note']}" if isinstance(row["note"], str) else ""
            lines.append(
                f"{subject} {name} of {row['value']:.2f} ({row['ci_low']:.2f} to {row['ci_high']:.2f}){among}."
            )
    if lines:
        lines[0] += " Chance is 0.5 and perfect is 1."
        is_pooled = not ranking["note"].astype("string").str.contains(WITHIN_BATCHES).any()
        if is_pooled and run.batches(run.with_outcome()[0].index) is not None:
            lines.append("Patients differ in batch, and those accuracies include whatever tells the batches apart.")
    if added := network_text(run):
        lines.append(added)
    if test := tests.get("cluster_p"):
        count = run.patients["cluster"].nunique()
        if count == 1:
            lines.append("The patients form one cluster, so pages compare the halves of the score.")
        elif test.withheld:
            lines.append(f"The patients form {count} clusters, with {test}.")
        else:
            differ = "differ" if test.p < LEVEL else "do not clearly differ"
            lines.append(f"The patients form {count} clusters, which {differ} in outcome ({test}).")
            if test.patients and (omitted := len(run.with_outcome()[1]) - test.patients):
                small = "small clusters or rare classes" if run.meta["classes"] else "small clusters"
                lines[-1] += f" That leaves out {counted(omitted, 'patient')} in {small}."
    return lines


def beside_kernel_ridge(run: ExpressionRun) -> list[str]:
    """What the run's model added, if both were scored."""
    gaps, metrics = run.metrics("differences"), run.metrics().set_index(["model", "metric"])["value"]
    return [
        f"The kernel ridge alone reaches {metrics[gap.model, gap.metric]:.3f}. This model adds {gap.value:+.3f} to it"
        + (f" (95% interval {gap.ci_low:+.3f} to {gap.ci_high:+.3f})." if pd.notna(gap.ci_low) else ".")
        for gap in gaps[gaps["model"] == "kernel-ridge"].itertuples()
    ]


def expression_findings(run: ExpressionRun) -> list[str]:
    spots, metrics = run.table("spots"), run.metrics().set_index(["model", "metric"])
    lines = [
        f"Predicted {len(run.meta['genes'])} genes at {len(spots):,} spots, of which {spots['review'].sum():,} "
        "are flagged for review."
    ]
    own = run.meta["model"]
    sentences = {
        (own, "gene_pcc"): "On spots it never saw, the model's per-gene correlation is {:.3f}.",
        **({} if own == "ridge" else {("ridge", "gene_pcc"): "A plain ridge reaches {:.3f}."}),
        (own, "coverage_90"): "The 90% intervals cover {:.1%} of measurements.",
        (f"{own}, before adapting", "coverage_90"): "Before adapting they covered {:.1%}.",
    }
    lines += [text.format(metrics.at[key, "value"]) for key, text in sentences.items() if key in metrics.index]
    return lines + beside_kernel_ridge(run)


def findings(run: Run | ExpressionRun) -> list[str]:
    """The verdict in one sentence, then the figures behind it, warnings and notes."""
    lines = expression_findings(run) if isinstance(run, ExpressionRun) else [verdict(run), *details(run)]
    return [*lines, *(f"Warning: {warning}" for warning in run.cautions), *run.meta["notes"]]
