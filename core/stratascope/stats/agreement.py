"""Predicted against measured expression. Scores are taken within each held-out section, and then averaged."""

import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.stats import binomtest, false_discovery_control, hypergeom, kendalltau, rankdata

from stratascope.stats.metrics import COLUMNS, interval, resamples

TOP_SHARE = 0.2
MAX_KENDALL_COLUMNS = 250
GROUP = ["fold", "section"]


def correlation(predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Pearson's, for each column: 0 for a constant prediction, and NaN for a constant measurement."""
    own, other = predicted - predicted.mean(axis=0, dtype=float), measured - measured.mean(axis=0, dtype=float)
    product = (own * other).sum(axis=0) / (np.linalg.norm(own, axis=0) * np.linalg.norm(other, axis=0) + 1e-12)
    return np.where(np.ptp(measured, axis=0) > 0, product, np.nan)


def agreement(predicted: np.ndarray, measured: np.ndarray) -> pd.DataFrame:
    """Seven measures for each column. Kendall's is slow, so of very many columns it takes an even sample."""
    squared, variance = ((predicted - measured) ** 2).mean(axis=0), measured.var(axis=0)
    pcc, ranks = correlation(predicted, measured), [rankdata(values, axis=0) for values in (predicted, measured)]
    bias = (predicted.mean(axis=0) - measured.mean(axis=0)) ** 2
    top, top_count = [rank > (1 - TOP_SHARE) * len(rank) for rank in ranks], np.ceil(TOP_SHARE * len(measured))
    kendall, sampled = np.full(len(pcc), np.nan), slice(None, None, -(-len(pcc) // MAX_KENDALL_COLUMNS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of constant columns
        kendall[sampled] = np.nan_to_num(
            kendalltau(ranks[0][:, sampled], ranks[1][:, sampled], axis=0, method="asymptotic").statistic
        )
        measures = {
            "pcc": pcc,
            "spearman": correlation(*ranks),
            "kendall": kendall,
            "ccc": 2 * pcc * np.sqrt(predicted.var(axis=0) * variance) / (predicted.var(axis=0) + variance + bias),
            "r2": 1 - squared / variance,
            "rmse": np.sqrt(squared),
            "top20": (top[0] & top[1]).sum(axis=0) / np.maximum(top[1].sum(axis=0), top_count),
        }
    return pd.DataFrame(measures).where(pd.Series(np.isfinite(pcc)), axis=0)


def section_scores(predicted: np.ndarray, measured: np.ndarray, genes: pd.Index) -> pd.DataFrame:
    """Rows of metric, gene and value. Means over spots have no gene."""
    known = np.isfinite(measured).all(axis=0)
    if len(measured) < 3 or known.sum() < 1:
        return pd.DataFrame(columns=["metric", "gene", "value"])
    predicted, measured = predicted[:, known], measured[:, known]
    by_gene = (
        agreement(predicted, measured).add_prefix("gene_").assign(gene=genes[known]).melt("gene", var_name="metric")
    )
    by_spot = agreement(predicted.T, measured.T).add_prefix("spot_").mean()
    return pd.concat([by_gene, whole_section(by_spot.to_dict())]).dropna()


def whole_section(values: Mapping[str, float]) -> pd.DataFrame:
    return pd.DataFrame({"metric": list(values), "gene": "", "value": list(values.values())})


def _with_interval(table: pd.DataFrame) -> tuple[float, float, float]:
    """The mean over sections of the mean over genes. The bootstrap draws both held-out units and genes."""
    fold = pd.factorize(table.index.get_level_values("fold"))[0]
    of_gene, of_section = resamples(table.shape[1]), resamples(fold.max() + 1)[:, fold]
    with np.errstate(invalid="ignore", divide="ignore"):
        means = of_gene @ table.fillna(0).to_numpy().T / (of_gene @ table.notna().to_numpy().T)
        draws = np.nansum(means * of_section, axis=1) / (of_section * np.isfinite(means)).sum(axis=1)
    return interval(draws, 1, -np.inf) if fold.max() or table.shape[1] > 1 else (draws[0], np.nan, np.nan)


def _wide(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot(index=GROUP, columns="gene", values="value").astype(float)


def expression_metrics(scores: pd.DataFrame) -> pd.DataFrame:
    """`scores` has model, fold, section, metric, gene and value."""
    rows = [(*key, *_with_interval(_wide(own)), None) for key, own in scores.groupby(["model", "metric"], sort=False)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"note": "string"})


def comparisons(scores: pd.DataFrame, own_model: str) -> pd.DataFrame:
    """The model's per-gene PCC less each other's. It wins a gene by doing better in most sections."""
    tables = {model: _wide(own) for model, own in scores[scores["metric"] == "gene_pcc"].groupby("model", sort=False)}
    rows = []
    for model, table in tables.items():
        gap = (tables[own_model] - table).dropna(how="all").dropna(axis=1, how="all")
        if model != own_model and gap.size:
            votes, by_section = np.sign(gap).sum(), gap.mean(axis=1)
            wins, losses = int((votes > 0).sum()), int((votes < 0).sum())
            p = binomtest(wins, wins + losses).pvalue if wins + losses else np.nan
            effect = by_section.mean() / by_section.std() if by_section.std() > 0 else np.nan
            rows.append((model, "gene_pcc", *_with_interval(gap), wins / len(votes), p, effect))
    return pd.DataFrame(rows, columns=[*COLUMNS[:5], "win_rate", "mcnemar_p", "cohens_d"])


def pathway_enrichment(
    genes: Collection[str], background: Collection[str], sets: Mapping[str, set[str]]
) -> pd.DataFrame:
    """The hypergeometric test of each set with at least five background genes, with its FDR."""
    universe = {gene.upper() for gene in background}
    chosen = {gene.upper() for gene in genes} & universe
    rows = [
        (name, len(own), len(own & chosen), ", ".join(sorted(own & chosen)))
        for name in sets
        if len(own := sets[name] & universe) >= 5
    ]
    table = pd.DataFrame(rows, columns=["pathway", "size", "overlap", "genes"]).astype({"size": int, "overlap": int})
    table.insert(3, "p", hypergeom.sf(table["overlap"] - 1, len(universe), table["size"], len(chosen)))
    table.insert(4, "q", false_discovery_control(table["p"]))
    return table.sort_values("p", kind="stable", ignore_index=True)
