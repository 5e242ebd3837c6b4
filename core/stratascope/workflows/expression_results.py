"""An expression model's estimates, as the tables of a run."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from stratascope.daew.decoder import SOURCES
from stratascope.daew.fitting import Fitted
from stratascope.daew.graph import EDGE_KINDS
from stratascope.daew.layers import DAEWConv
from stratascope.daew.weights import model_to_bytes
from stratascope.errors import some
from stratascope.evaluation.expression import Held
from stratascope.graphs.mapping import FEWEST_PATIENTS, map_patients
from stratascope.stats.expression import comparisons, correlation, expression_metrics
from stratascope.stats.intervals import LEVELS, coverage, ence, reliability_bins, risk_coverage
from stratascope.store.database import Writer, writing
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace
from stratascope.workflows.results import package_versions

MOST_MAPPED_SPOTS = 4000
COARSEST_MICRONS = 2
LEAST_COVERAGE = 0.85
_FLAGGED = {
    "appearance": "The tissue of {} is unlike the training tissue. Its predictions and intervals may not hold.",
    "coverage": "The expression of {} is unlike the training tissue's: the 90% intervals cover under 85% of it.",
    "patient": "The model knows one patient, and another's tissue may be unlike the training tissue in ways that "
    "the image does not show. Its predictions and intervals may not hold for {}.",
}


def _spot_rows(held: Held) -> pd.DataFrame:
    estimate, (_, far, unsure) = held.estimate, held.model.limits
    rows = pd.DataFrame({"spot": held.rows, "fold": held.fold + 1 if held.fold >= 0 else pd.NA, "scored": held.scored})
    rows = rows.assign(
        kind=np.array(EDGE_KINDS)[estimate.kind], uncertainty=estimate.uncertainty, distance=estimate.distance
    )
    rows = rows.assign(review=(estimate.distance > far) | (estimate.uncertainty > unsure), pcc=np.nan, error=np.nan)
    if (known := np.isfinite(held.part(held.measured)).any(axis=0)).any():
        measured, predicted = held.part(held.measured)[:, known], held.part(estimate.mean)[:, known]
        rows.loc[held.scored, "pcc"] = correlation(predicted.T, measured.T)
        rows.loc[held.scored, "error"] = np.abs(predicted - measured).mean(axis=1)
    return rows.astype({"fold": "Int64"})


def _estimate_rows(held: Held) -> pd.DataFrame:
    genes, estimate = held.model.genes, held.estimate
    values = {
        "measured": held.measured,
        "predicted": estimate.mean,
        "half_width": held.model.multiplier * estimate.sigma,
    }
    keys = {"gene": np.tile(genes, len(held.rows)), "spot": held.rows.repeat(len(genes))}
    keys["landmark"] = np.tile(np.arange(len(genes)) < held.model.landmarks, len(held.rows))
    return pd.DataFrame(keys | {name: array.astype(np.float32).ravel() for name, array in values.items()})


def _calibration(held: Sequence[Held], spots: pd.DataFrame) -> dict[str, pd.DataFrame]:
    held = [one for one in held if np.isfinite(one.part(one.error)).any()]
    if not held:
        return {}
    error, sigma = (
        np.concatenate([one.part(part(one)).ravel() for one in held])
        for part in (lambda h: h.error, lambda h: h.estimate.sigma)
    )
    sizes = [one.part(one.error).size for one in held]
    kind = np.concatenate([one.estimate.kind[one.scored].repeat(one.model.landmarks) for one in held])
    quantiles = np.array([one.model.quantiles for one in held])
    half_width = sigma * np.repeat([one.model.multiplier for one in held], sizes)
    by_kind = [
        (EDGE_KINDS[k], coverage(error[own], half_width[own]), 2 * half_width[own].mean(), ence(error[own], sigma[own]))
        for k in np.unique(kind)
        for own in [kind == k]
    ]
    observed = [coverage(error, sigma * column.repeat(sizes)) for column in quantiles.T]
    scored = spots.dropna(subset="error")
    return {
        "reliability": reliability_bins(error, sigma),
        "coverage": pd.DataFrame({"predicted": LEVELS, "observed": observed}),
        "risk": risk_coverage(scored["error"].to_numpy(), scored["uncertainty"].to_numpy()),
        "by_kind": pd.DataFrame(by_kind, columns=["edge_type", "coverage_90", "width_90", "ence"]),
    }


def _description(final: Sequence[Held], seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Domains, gates, the map and each domain's markers. One model gives them all, so that they compare."""
    rows, genes = np.concatenate([one.rows for one in final]), final[0].model.genes
    domain, gate, mean = (
        np.concatenate([getattr(one.estimate, name) for one in final]) for name in ("domains", "gate", "mean")
    )
    table = pd.DataFrame({"domain": domain.argmax(axis=1) + 1, "gate": gate, "umap_1": np.nan, "umap_2": np.nan}, rows)
    if (
        len(mapped := np.sort(np.random.default_rng(seed).permutation(len(rows))[:MOST_MAPPED_SPOTS]))
        >= FEWEST_PATIENTS
    ):
        table.iloc[mapped, 2:] = map_patients(
            final[0].model.standardised(mean[mapped, : final[0].model.landmarks]), None, 1, seed
        )[1]
    measured = np.concatenate([one.measured for one in final])
    values = pd.DataFrame(measured if (is_measured := np.isfinite(measured).any()) else mean, rows, genes)
    profile = ((values - values.mean()) / values.std()).groupby(table["domain"]).mean()
    markers = profile.melt(ignore_index=False, var_name="gene", value_name="z").dropna().reset_index()
    return table, markers.assign(source="measured" if is_measured else "predicted")


def model_tables(fitted: Fitted) -> dict[str, pd.DataFrame]:
    model = fitted.model
    tables = {
        "models": pd.DataFrame({"weights": [model_to_bytes(model)]}),
        "genes": fitted.genes,
        "curves": fitted.curves,
    }
    if (edges := fitted.gene_edges) is not None:
        named = {end: model.genes[edges[end]] for end in ("gene", "neighbour")}
        tables["gene_edges"] = edges.assign(**named, source=np.array(SOURCES)[edges["source"]])
    rows = [
        (
            member + 1,
            depth + 1,
            f"{EDGE_KINDS[a]} to {EDGE_KINDS[b].lower()}",
            (layer.projections[a] - layer.projections[b]).norm().item(),
            EDGE_KINDS[k],
            layer.gates[k].item(),
        )
        for member, network in enumerate(model.networks)
        for depth, layer in enumerate(network.layers)
        if isinstance(layer, DAEWConv)
        for k, (a, b) in enumerate(combinations(range(3), 2))
    ]
    return tables | (
        {"layers": pd.DataFrame(rows, columns=["network", "layer", "pair", "distance", "edge_type", "gate"])}
        if rows
        else {}
    )


def put_scores(writer: Writer, scores: pd.DataFrame) -> None:
    if len(scores):
        writer.put("scores", scores.astype({"value": float}))
        writer.put("metrics", expression_metrics(scores))
        if "daew" in set(scores["model"]) and len(gaps := comparisons(scores)):
            writer.put("differences", gaps)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)


def _flags(held: Sequence[Held], cohort: Sections, of_new_patients: pd.Index) -> pd.DataFrame:
    """By section: remoteness, coverage_90 where measured, and whether and why it is unlike what the model knows."""
    rows = [
        pd.DataFrame(
            {
                "section": one.section,
                "remoteness": one.estimate.distance / one.model.limits[0],
                "covered": (errors <= one.model.multiplier).sum(axis=1),
                "measured": np.isfinite(errors).sum(axis=1),
            }
        )
        for one in held
        for errors in [np.abs(one.error / one.estimate.sigma)[:, : one.model.landmarks]]
    ]
    totals = pd.concat(rows).groupby("section").agg({"remoteness": "median", "covered": "sum", "measured": "sum"})
    flags = cohort.sections[["section_id"]].assign(
        remoteness=totals["remoteness"], coverage_90=totals["covered"] / totals["measured"]
    )
    causes = {
        "appearance": flags["remoteness"] > 1,
        "coverage": flags["coverage_90"] < LEAST_COVERAGE,
        "patient": flags["coverage_90"].isna() & flags.index.isin(of_new_patients),
    }
    reason = pd.Series(np.select(list(causes.values()), list(causes), ""), flags.index, "string").replace("", pd.NA)
    return flags.assign(unlike=reason.notna(), reason=reason)


def write_expression_run(
    workspace: Workspace,
    cohort: Sections,
    digest: str,
    *,
    held: Sequence[Held],
    final: Sequence[Held],
    scores: pd.DataFrame,
    tables: dict[str, pd.DataFrame],
    meta: dict[str, Any],
    of_new_patients: pd.Index,
) -> ExpressionRun:
    """`held` covers each spot once, by a model that never saw it. `final` covers each by one and the same model.

    `of_new_patients` are the sections of other patients than the only one that the intervals were calibrated on.
    """
    described, markers = _description(final, final[0].model.settings.seed)
    spots = pd.concat(map(_spot_rows, held)).join(described, on="spot").sort_values("spot")
    shift = _flags(held, cohort, of_new_patients)
    spots["review"] |= spots["spot"].map(cohort.spots["section"]).map(shift["unlike"])
    warnings = [_FLAGGED[reason].format(some(own)) for reason, own in shift.groupby("reason")["section_id"]]
    if len(coarse := cohort.sections.loc[cohort.sections["microns_per_pixel"] > COARSEST_MICRONS, "section_id"]):
        warnings.append(f"The image of {some(coarse)} is too coarse to show cells.")
    tables = tables | _calibration(held, spots) | {"spots": spots, "markers": markers, "shift": shift.reset_index()}
    path = workspace.new_run_path(cohort, digest)
    with writing(path, workspace.folder) as writer:
        writer.put(
            "estimates",
            pd.concat(map(_estimate_rows, held))
            .astype({"gene": "category"})
            .sort_values(["gene", "spot"])
            .astype({"gene": object}),
        )
        for name, table in tables.items():
            writer.put(name, table)
        put_scores(writer, scores)
        writer.meta |= meta | {
            "model": "daew",
            "genes": list(final[0].model.genes),
            "warnings": meta.get("warnings", []) + warnings,
        }
        writer.meta |= {"cohort": cohort.identity, "cohort_sha256": digest, "versions": package_versions()}
    return ExpressionRun(path)
