"""An expression model's estimates, as the tables of a run."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from stratascope.data.cautions import Caution, Code
from stratascope.evaluation.spot_scores import SectionEstimate
from stratascope.spatial.clustering import MIN_MAPPED, map_patients
from stratascope.stats.agreement import comparisons, correlation, expression_metrics
from stratascope.stats.intervals import LEVELS, coverage, ence, reliability_bins, risk_coverage
from stratascope.store.database import Writer
from stratascope.store.sections import ExpressionRun, Sections
from stratascope.store.workspace import Workspace
from stratascope.workflows.run_files import writing_run

MAX_MAPPED_SPOTS = 4000
COARSEST_MICRONS = 2
MIN_COVERAGE = 0.85
_FLAGGED = {"appearance": Code.UNLIKE_APPEARANCE, "coverage": Code.UNLIKE_COVERAGE, "patient": Code.UNLIKE_PATIENT}


def _spot_rows(held_out: SectionEstimate) -> pd.DataFrame:
    estimate, (_, far, unsure) = held_out.estimate, held_out.model.limits
    rows = pd.DataFrame(
        {"spot": held_out.rows, "fold": held_out.fold + 1 if held_out.fold >= 0 else pd.NA, "scored": held_out.scored}
    )
    if "kind" in estimate.traits:
        rows["kind"] = estimate.traits["kind"]
    rows = rows.assign(uncertainty=estimate.uncertainty, distance=estimate.distance)
    rows = rows.assign(review=(estimate.distance > far) | (estimate.uncertainty > unsure), pcc=np.nan, error=np.nan)
    if (known := np.isfinite(held_out.part(held_out.measured)).any(axis=0)).any():
        measured, predicted = held_out.part(held_out.measured)[:, known], held_out.part(estimate.mean)[:, known]
        rows.loc[held_out.scored, "pcc"] = correlation(predicted.T, measured.T)
        rows.loc[held_out.scored, "error"] = np.abs(predicted - measured).mean(axis=1)
    return rows.astype({"fold": "Int64"})


def _estimate_rows(held_out: SectionEstimate) -> pd.DataFrame:
    genes, estimate = held_out.model.genes, held_out.estimate
    values = {
        "measured": held_out.measured,
        "predicted": estimate.mean,
        "half_width": held_out.model.multiplier * estimate.sigma,
    }
    keys = {"gene": np.tile(genes, len(held_out.rows)), "spot": held_out.rows.repeat(len(genes))}
    keys["landmark"] = np.tile(np.arange(len(genes)) < held_out.model.landmarks, len(held_out.rows))
    return pd.DataFrame(keys | {name: array.astype(np.float32).ravel() for name, array in values.items()})


def _calibration(held_out: Sequence[SectionEstimate], spots: pd.DataFrame) -> dict[str, pd.DataFrame]:
    held_out = [one for one in held_out if np.isfinite(one.part(one.error)).any()]
    if not held_out:
        return {}
    error, sigma = (
        np.concatenate([one.part(part(one)).ravel() for one in held_out])
        for part in (lambda h: h.error, lambda h: h.estimate.sigma)
    )
    sizes = [one.part(one.error).size for one in held_out]
    quantiles = np.array([one.model.quantiles for one in held_out])
    half_width = sigma * np.repeat([one.model.multiplier for one in held_out], sizes)
    observed = [coverage(error, sigma * column.repeat(sizes)) for column in quantiles.T]
    scored = spots.dropna(subset="error")
    tables = {
        "reliability": reliability_bins(error, sigma),
        "coverage": pd.DataFrame({"predicted": LEVELS, "observed": observed}),
        "risk": risk_coverage(scored["error"].to_numpy(), scored["uncertainty"].to_numpy()),
    }
    if "kind" in spots:
        kinds, codes = np.unique(
            np.concatenate([one.estimate.traits["kind"][one.scored] for one in held_out]), return_inverse=True
        )
        codes = codes.repeat(np.concatenate([np.full(one.scored.sum(), one.model.landmarks) for one in held_out]))
        rows = []
        for code, kind in enumerate(kinds):
            own = codes == code
            rows.append(
                (
                    str(kind),
                    coverage(error[own], half_width[own]),
                    2 * half_width[own].mean(),
                    ence(error[own], sigma[own]),
                )
            )
        tables["by_kind"] = pd.DataFrame(rows, columns=["edge_type", "coverage_90", "width_90", "ence"])
    return tables


def _description(final: Sequence[SectionEstimate]) -> pd.DataFrame:
    """By spot: any domains and gates, and the map. One model gives them all, so that they compare."""
    model, traits = final[0].model, [name for name in ("domain", "gate") if name in final[0].estimate.traits]
    table = pd.concat(pd.DataFrame({name: one.estimate.traits[name] for name in traits}, one.rows) for one in final)
    seed, xy = model.estimator.settings.seed, np.full((len(table), 2), np.nan)
    mapped = np.sort(np.random.default_rng(seed).permutation(len(table))[:MAX_MAPPED_SPOTS])
    if len(mapped) >= MIN_MAPPED:
        standardised = (
            np.concatenate([one.estimate.mean for one in final])[mapped] - model.gene_mean
        ) / model.gene_spread
        xy[mapped] = map_patients(standardised[:, : model.landmarks], None, 1, seed)[1]
    return table.assign(umap_1=xy[:, 0], umap_2=xy[:, 1])


def _domain_markers(final: Sequence[SectionEstimate], domain: pd.Series) -> pd.DataFrame:
    """Each domain's mean of each gene, in standard deviations over the spots."""
    is_measured = any(np.isfinite(one.measured).any() for one in final)
    values = np.concatenate([one.measured if is_measured else one.estimate.mean for one in final])
    table = pd.DataFrame(values, domain.index, final[0].model.genes)
    profile = ((table - table.mean()) / table.std()).groupby(domain).mean()
    markers = profile.melt(ignore_index=False, var_name="gene", value_name="z").dropna().reset_index()
    return markers.assign(source="measured" if is_measured else "predicted")


def put_scores(writer: Writer, scores: pd.DataFrame, model: str) -> None:
    if len(scores):
        writer.put("scores", scores.astype({"value": float, "fold": int, "section": int}))
        writer.put("metrics", expression_metrics(scores))
        if model in set(scores["model"]) and len(gaps := comparisons(scores, model)):
            writer.put("differences", gaps)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)


def _flags(held_out: Sequence[SectionEstimate], cohort: Sections, of_new_patients: pd.Index) -> pd.DataFrame:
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
        for one in held_out
        for errors in [np.abs(one.error / one.estimate.sigma)[:, : one.model.landmarks]]
    ]
    totals = pd.concat(rows).groupby("section").agg({"remoteness": "median", "covered": "sum", "measured": "sum"})
    flags = cohort.sections[["section_id"]].assign(
        remoteness=totals["remoteness"], coverage_90=totals["covered"] / totals["measured"]
    )
    causes = {
        "appearance": flags["remoteness"] > 1,
        "coverage": flags["coverage_90"] < MIN_COVERAGE,
        "patient": flags["coverage_90"].isna() & flags.index.isin(of_new_patients),
    }
    reason = pd.Series(np.select(list(causes.values()), list(causes), ""), flags.index, "string").replace("", pd.NA)
    return flags.assign(unlike=reason.notna(), reason=reason)


def write_expression_run(
    workspace: Workspace,
    cohort: Sections,
    digest: str,
    *,
    held_out: Sequence[SectionEstimate],
    final: Sequence[SectionEstimate],
    scores: pd.DataFrame,
    tables: dict[str, pd.DataFrame],
    meta: dict[str, Any],
    of_new_patients: pd.Index,
) -> ExpressionRun:
    """`held_out` covers each spot once, by a model that never saw it. `final` covers each by one and the same model.

    `of_new_patients` are the sections of other patients than the only one that the intervals were calibrated on.
    """
    described, model = _description(final), final[0].model
    spots = pd.concat(map(_spot_rows, held_out)).join(described, on="spot").sort_values("spot")
    shift = _flags(held_out, cohort, of_new_patients)
    spots["review"] |= spots["spot"].map(cohort.spots["section"]).map(shift["unlike"])
    tables = tables | _calibration(held_out, spots) | {"spots": spots, "shift": shift.reset_index()}
    if "domain" in described:
        tables["markers"] = _domain_markers(final, described["domain"])
    estimates = pd.concat(map(_estimate_rows, held_out)).astype({"gene": "category"}).sort_values(["gene", "spot"])
    tables["estimates"] = estimates.astype({"gene": object})

    cautions = [Caution(Code.LEAKING)] if model.estimator.settings.leaks else []
    cautions += [Caution(_FLAGGED[why], {"sections": list(own)}) for why, own in shift.groupby("reason")["section_id"]]
    if len(coarse := cohort.sections.loc[cohort.sections["microns_per_pixel"] > COARSEST_MICRONS, "section_id"]):
        cautions.append(Caution(Code.COARSE_IMAGES, {"sections": list(coarse)}))
    with writing_run(workspace, cohort, digest, cautions) as (writer, path):
        for name, table in tables.items():
            writer.put(name, table)
        put_scores(writer, scores, model.estimator.name)
        writer.meta |= meta | {
            "model": model.estimator.name,
            "settings": asdict(model.estimator.settings),
            "genes": list(model.genes),
        }
    return ExpressionRun(path)
