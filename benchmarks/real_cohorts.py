"""The frozen default beside each baseline, on every real cohort and outcome."""

import sys
import time
from tempfile import TemporaryDirectory

import pandas as pd
from stratascope.api import EvaluateSettings, Study, TrainSettings

from benchmarks.cohorts import COHORTS, import_real
from benchmarks.common import show

HEADLINE = ["c_index", "auroc"]


def measure(study, cohort, outcome):
    started = time.perf_counter()
    study.train(cohort, outcome)
    seconds = time.perf_counter() - started
    study.evaluate(cohort, EvaluateSettings(refits=0))
    metrics, gaps = (study.table(cohort, name) for name in ("metrics", "differences"))
    own, gaps = (table[table["metric"].isin(HEADLINE)].set_index("model") for table in (metrics, gaps))
    tissue = own.index.difference(["spacey", "network", "positions shuffled", "clinical", "clinical and spacey"])
    with_signal = tissue[own.loc[tissue, "ci_low"] > 0.5]
    plain_high = (gaps["value"] + (gaps["ci_high"] - gaps["value"]) / 2**0.5)[with_signal]
    removal = study.workspace.run(cohort).analysis("evidence").table("removal").query("share == 0.1")["score_change"]
    tests = metrics.set_index("metric")["value"]
    return own["value"].to_dict() | {
        "spacey, low": own.at["spacey", "ci_low"],
        "spacey, high": own.at["spacey", "ci_high"],
        "baselines with a signal": len(with_signal),
        "of which clearly better": (gaps.loc[with_signal, "ci_high"] < 0).sum(),
        "or by the plain bootstrap": (plain_high < 0).sum(),
        "score_p": tests["score_p"],
        "cluster_p": tests["cluster_p"],
        "removal ratio": removal.iat[0] / removal.iat[1],
        "seconds to train": seconds,
    }


def clr_against_dii(study):
    rows = []
    for seed in range(5):
        study.train("schurch-crc", "Group", TrainSettings(seed=seed))
        study.evaluate("schurch-crc", EvaluateSettings(refits=0))
        evidence = study.workspace.run("schurch-crc").analysis("evidence")
        metrics = evidence.table("metrics").set_index(["model", "metric"])["value"]
        batches = evidence.table("batches").set_index(["batch", "metric"])["value"]
        row = {f"AUROC, {model}": metrics[model, "auroc"] for model in ("spacey", "network", "means", "contacts")}
        row |= {"AUPRC": metrics["spacey", "auprc"], "AUPRC, A to B": batches["B", "auprc"]}
        rows.append(row | {"AUPRC, B to A": batches["A", "auprc"], "silhouette": evidence.meta["silhouette"]})
    return pd.DataFrame(rows).agg(["mean", "std"]).T


def main(folder=None):
    with TemporaryDirectory() as scratch:
        study, columns = Study(folder or scratch), {}
        for cohort in COHORTS:
            import_real(study, cohort)
            for outcome in study.workspace.cohort(cohort).outcomes:
                columns[cohort, outcome] = measure(study, cohort, outcome)
        show("C-index or AUROC, seed 0", pd.DataFrame(columns))
        show("schurch-crc, CLR against DII, seeds 0 to 4", clr_against_dii(study))


if __name__ == "__main__":
    main(*sys.argv[1:])
