"""Ways to divide patients into groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from natsort import natsorted

from stratascope.store.database import Database
from stratascope.store.derived import Measurements
from stratascope.store.run import Run

MAX_GROUPS = 12
TISSUE_CLUSTER = "Tissue cluster"
RISK_GROUP = "Risk group"
_SCORE_GROUPS = {2: ["Low score", "High score"], 3: ["Low score", "Middle score", "High score"]}


def in_order(values: pd.Series) -> pd.Series:
    return values.astype(pd.CategoricalDtype(natsorted(values.dropna().unique())))


def by_cluster(cluster: pd.Series) -> pd.Series:
    return in_order(cluster.map("Cluster {}".format, na_action="ignore")).rename("Cluster")


def clusters_of(run: Run) -> pd.Series:
    """An applied run keeps every cluster of its training cohort as a category, so that colours agree."""
    own = by_cluster(run.patients["cluster"])
    return own.astype(by_cluster(run.table("backdrop")["cluster"]).dtype) if run.has("backdrop") else own


def subgroup_name(subgroup: Database) -> str:
    return f"Clusters within {subgroup.meta['column']}: {subgroup.meta['value']}"


def model_groups(run: Run) -> dict[str, pd.Series]:
    """Every division that a model had a hand in, the default first. A lone cluster divides nothing."""
    patients, found = run.patients, {}
    if "cluster" in patients and patients["cluster"].nunique() > 1:
        found["Cluster"] = clusters_of(run)
    if "score" in patients:
        found |= {"Score halves": by_score(patients["score"], 2), "Score tertiles": by_score(patients["score"], 3)}
        found[RISK_GROUP] = risk_groups(run)
    for subgroup in run.subgroups():
        cluster = subgroup.table("patients").set_index("patient_id")["cluster"].reindex(patients.index)
        found[subgroup_name(subgroup)] = by_cluster(cluster)
    return found


def measured_columns(measurements: Measurements | None, names: Sequence[str]) -> pd.DataFrame:
    """By patient: these measurements, and the clusters that all of them give, once they are mapped."""
    if measurements is None:
        return pd.DataFrame()
    table = measurements.by_patient([name for name in names if name in measurements.catalogue.index])
    if (mapped := measurements.map) is not None and mapped["cluster"].nunique() > 1:
        table[TISSUE_CLUSTER] = by_cluster(mapped["cluster"])
    return table


def risk_groups(run: Run) -> pd.Series:
    """Three groups, cut at the tertiles of the training patients of each patient's own model."""
    names = ["Lower", "Middle", "Higher"]
    what = f"chance of {run.meta['classes'][-1]}" if run.meta["classes"] else "risk"
    codes = run.risk_cuts().lt(run.risk, axis=0).sum(axis=1)
    groups = pd.Categorical.from_codes(codes, [f"{name} {what}" for name in names])
    return pd.Series(groups, run.patients.index, name=RISK_GROUP)


def by_score(score: pd.Series, count: int) -> pd.Series:
    """Halves or tertiles. Tied scores stay together."""
    cuts = np.quantile(score, np.arange(1, count) / count)
    groups = pd.Categorical.from_codes(np.searchsorted(cuts, score), _SCORE_GROUPS[count])
    return pd.Series(groups.remove_unused_categories(), score.index, name="Score")


def by_column(values: pd.Series) -> pd.Series:
    """A column's own values; for numbers with many values, its tertiles."""
    if not pd.api.types.is_numeric_dtype(values):
        return in_order(values.astype(object))
    if values.nunique() <= MAX_GROUPS:
        numbers = values.astype("category")
        return numbers.cat.rename_categories(lambda number: f"{number:.12g}")
    tertile = pd.qcut(values, 3, labels=False, duplicates="drop")
    ranges = values.groupby(tertile).agg(lambda part: f"{part.min():.6g} to {part.max():.6g}")
    return tertile.map(ranges).astype(pd.CategoricalDtype(ranges.unique())).rename(values.name)


def groupable(clinical: pd.DataFrame) -> list[str]:
    """The columns that give from 2 to 12 groups."""
    return [
        str(name)
        for name, values in clinical.items()
        if values.nunique() > 1 and (pd.api.types.is_numeric_dtype(values) or values.nunique() <= MAX_GROUPS)
    ]


def make_up(groups: pd.Series, values: pd.Series) -> pd.DataFrame:
    """How each group divides over a clinical column: group, level, patients, share."""
    counts = pd.crosstab(groups.rename("group"), by_column(values).rename("level")).stack().rename("patients")
    return (
        counts.to_frame().assign(share=counts / counts.groupby("group", observed=True).transform("sum")).reset_index()
    )


def colourings(run: Run) -> tuple[dict[str, pd.Series], list[str]]:
    """What the map can be coloured by, the default first; and those of the names that show the outcome."""
    patients, colours, outcomes = run.patients, dict[str, pd.Series](), dict[str, pd.Series]()
    if "score" in patients and ("cluster" not in patients or patients["cluster"].nunique() == 1):
        colours["Score halves"] = by_score(patients["score"], 2)
    if "cluster" in patients:
        colours["Cluster"] = clusters_of(run)
    if "score" in patients:
        colours["Score"] = patients["score"].rename("Score")
    if run.info:
        known = run.cohort.outcome_rows(run.info.name).reindex(patients.index)
        if run.info.classes:
            outcomes["Outcome"] = by_column(known["label"])
        else:
            outcomes["Outcome"] = by_column(known["event"].map({True: "Event", False: "Censored"}).astype("string"))
            outcomes["Time to event or last follow-up"] = known["time"].rename(run.info.unit or "Time")
    colours |= outcomes
    for name, values in run.cohort.latest().clinical.loc[patients.index].items():
        colours[f"{name} (clinical)" if name in colours else name] = values
    return colours, list(outcomes)


def as_colours(values: pd.Series) -> pd.Series:
    """Groups, unless the values are many numbers."""
    continuous = pd.api.types.is_numeric_dtype(values) and values.nunique() > 5
    return values if continuous or isinstance(values.dtype, pd.CategoricalDtype) else by_column(values)
