"""What pages show of an expression run: its heading, accuracy and calibration."""

import streamlit as st

from stratascope.errors import counted
from stratascope.figures.accuracy import intervals_plot
from stratascope.figures.spots import against_guide
from stratascope.results.findings import beside_kernel_ridge
from stratascope.store.sections import ExpressionRun
from stratascope.ui.charts import chart
from stratascope.ui.widgets import choose, plain, show_table, stop_with, with_interval

_MEASURES = {
    "pcc": "PCC",
    "spearman": "Spearman",
    "kendall": "Kendall",
    "ccc": "CCC",
    "r2": "R²",
    "rmse": "RMSE",
    "top20": "top-20% recovery",
}
METRIC_NAMES = {f"{unit}_{key}": f"Per-{unit} {name}" for unit in ("gene", "spot") for key, name in _MEASURES.items()}
METRIC_NAMES |= {"coverage_90": "Coverage of 90% intervals", "width_90": "Width of 90% intervals", "ence": "ENCE"}


def heading(run: ExpressionRun) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            plain(f"{run.cohort.name} · {run.title} · {counted(len(run.cohort.sections), 'section')}"), width="content"
        )
        if run.cohort.meta["simulated"]:
            st.badge("Simulated data", color="orange")
    for warning in run.cautions:
        st.warning(plain(warning))


def calibration(run: ExpressionRun) -> None:
    heading(run)
    if not run.has("reliability"):
        stop_with("These sections have no measured expression to compare with.", "expression", "See the predictions")
    reliability, coverage, risk = (run.table(name) for name in ("reliability", "coverage", "risk"))
    first, second, third = st.columns(3)
    with first:
        st.subheader("Reliability")
        ends = reliability["predicted"].min(), reliability["predicted"].max()
        chart(
            against_guide(
                reliability["predicted"], reliability["observed"], ends, ("Predicted error", "Observed error")
            ),
            reliability,
            "reliability",
        )
    with second:
        st.subheader("Coverage")
        ends = coverage["predicted"].min(), coverage["predicted"].max()
        chart(
            against_guide(coverage["predicted"], coverage["observed"], ends, ("Interval's level", "Share covered")),
            coverage,
            "coverage",
        )
    with third:
        st.subheader("Risk and coverage")
        level = risk["error"].iat[-1]
        chart(
            against_guide(risk["kept"], risk["error"], (level, level), ("Most confident share of spots", "Mean error")),
            risk,
            "risk",
        )
    st.caption(
        "On held-out spots and landmark genes. Dotted lines are perfect calibration, and keeping spots at random."
    )
    if run.has("by_kind"):
        by_kind = run.table("by_kind")
        show_table(
            by_kind, "by-edge-type", by_kind.rename(columns=METRIC_NAMES | {"edge_type": "The spot's main edge type"})
        )

    st.header("Beside the baselines")
    metrics = run.metrics()
    if metrics.empty:
        stop_with("No section has enough measured spots to be scored.")
    for line in beside_kernel_ridge(run):
        st.markdown(plain(line))
    metric = choose(
        "Metric",
        [m for m in METRIC_NAMES if m in set(metrics["metric"])],
        "measure",
        format_func=METRIC_NAMES.get,
        width=320,
    )
    rows = metrics[metrics["metric"] == metric].drop(columns="note")
    chart(
        intervals_plot(rows, METRIC_NAMES[metric], run.meta["model"], 0.9 if metric == "coverage_90" else None),
        rows,
        "models",
    )
    st.caption(
        "Intervals come from drawing held-out units and genes. Per spot, even a constant correlates well; "
        "per gene it cannot."
    )
    if len(gaps := run.metrics("differences")):
        shown = (
            gaps[["model"]]
            .assign(lead=with_interval(gaps, "value", "ci_low", "ci_high", decimals=3))
            .join(gaps[["win_rate", "mcnemar_p", "cohens_d"]])
        )
        names = {
            "lead": f"{run.meta['model']}'s lead in per-gene PCC",
            "win_rate": "genes won",
            "mcnemar_p": "McNemar's p",
            "cohens_d": "Cohen's d",
        }
        show_table(gaps, "differences", shown.rename(columns=names))
        st.caption("McNemar's test counts genes as independent, which they are not: go by the interval.")
