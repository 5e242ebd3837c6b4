"""One patient, on one sheet of paper."""

import pandas as pd
import streamlit as st
from stratascope.data.outcomes import Survival
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.survival import patient_curve_plot
from stratascope.figures.tissue import Layers, Overlays, important_cells, tissue_plot
from stratascope.results.patient_risk import firmness, readable_reasons, similar_patients
from stratascope.selection.divisions import risk_groups
from stratascope.stats.calibration import usable_times
from stratascope.stats.survival import kaplan_meier, survival_at
from stratascope.store.underlays import underlay_of
from stratascope.ui.charts import chart
from stratascope.ui.clinicians import named_times, quoted_times, start_clinical_page
from stratascope.ui.widgets import choose_named, download, link, plain, stop_with

SHEET_PIXELS = 690
MAX_FACTS = 6
FIRM = 0.9
PRINTING = """<style>@page { margin: 10mm } @media print {
  header, [data-testid=stSidebar], .st-key-controls, [class*=st-key-saving-], .modebar { display: none !important }
  .stMainBlockContainer { padding: 0 !important; zoom: .6 }
  [data-testid=stVerticalBlock] { gap: .3rem !important }
  .stApp, .stApp * { color: black !important; background-color: transparent !important }
  .stApp text { fill: black !important }
}</style>"""
PRINT_BUTTON = """<a href="#" id="print" style="color: inherit">Print this sheet</a>
<script>document.getElementById("print").onclick = () => { window.print(); return false }</script>"""

st.html(PRINTING)
view, signal = start_clinical_page("Patient", "This page sums up one patient on one sheet.")
run, cohort, info = view.run, view.run.cohort, view.run.info
with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
    patient_id = choose_named("Patient", view.ids, "patient", width=320)
    samples = cohort.samples_of([patient_id]).sort_values("cells", ascending=False, kind="stable")
    if len(samples):
        link("tissue", "Explore the tissue", sample=samples["sample_id"].iat[0])
    st.html(PRINT_BUTTON, width="content", unsafe_allow_javascript=True)
sheet, groups, covariates = st.container(width=SHEET_PIXELS), risk_groups(run), run.covariates[:MAX_FACTS]
facts = [
    f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
    for name, value in run.clinical.loc[patient_id, covariates].dropna().items()
]
sheet.subheader(plain(f"{patient_id}: {groups[patient_id]}" if signal else patient_id))
if facts:
    sheet.caption(plain(" · ".join(facts)))


def how_firm() -> None:
    higher = (run.risk < run.risk[patient_id]).mean()
    ranked_by = "score" if run.risk.name == "score" else "predicted chance"
    place = f"The {ranked_by} is above that of {higher:.0%} of the {len(groups):,} patients."
    if (shares := firmness(run, patient_id)) is None:
        reason = "without each cell's contribution" if run.risk.name == "score" else "for over two classes"
        st.markdown(f"{place} How firm the group is cannot be told {reason}.")
    else:
        same = shares[groups.cat.codes[patient_id]]
        st.markdown(
            f"**{'Firm' if same >= FIRM else 'Not firm'}:** the group stays the same in {same:.0%} of redraws of this "
            f"patient's tissue. That leaves out the model's own error. {place}"
        )
    if run.has("shift") and run.table("shift").set_index("patient_id").at[patient_id, "unlike"]:
        st.warning("This tissue is unlike any that the model trained on, so the group may be wrong.")


def prediction() -> None:
    outcome = run.with_outcome()[1] if info else None
    if run.has("survival"):
        own, curve = run.survival().loc[patient_id], kaplan_meier(outcome) if isinstance(outcome, Survival) else None
        usable = own.index[usable_times(outcome, own.index.to_numpy())] if isinstance(outcome, Survival) else own.index
        times = named_times(usable.to_numpy(), run.meta["unit"])
        for name in quoted_times(times)[-1:]:
            time = times[name]
            against = "" if curve is None else f", against {survival_at(curve, time)[0]:.0%} in the cohort"
            st.markdown(f"The predicted chance of being event-free at {name} is {own[time]:.0%}{against}.")
        chart(patient_curve_plot(own, curve, run.meta["unit"]), own.rename("predicted").reset_index(), "patient-curve")
    elif "probability_0" in run.patients:
        row = run.patients.loc[patient_id]
        chances = [f"{name} {row[f'probability_{n}']:.0%}" for n, name in enumerate(run.meta["classes"])]
        st.markdown(plain(f"Predicted chances: {', '.join(chances)}."))


def by_name() -> None:
    if (reasons := run.reasons(patient_id)).empty:
        return
    layers = Layers(view.cohort, run)
    lit, beside = layers.of_kind("reason"), layers.of_kind("marker")[0]
    st.table(readable_reasons(reasons, len(lit)).map(plain), hide_index=True, border="horizontal")
    with st.container(horizontal=True, vertical_alignment="center", key="saving-reasons"):
        by_sample = layers.cells(samples.index, lit).groupby("sample").sum(numeric_only=True)
        for rank, title in enumerate(lit[: reasons["family"].count()], 1):
            weightiest = (by_sample[layers.columns[title][0]] * reasons["contribution"][rank]).idxmax()
            link("tissue", f"{title} in the tissue", sample=samples["sample_id"][weightiest], left=title, right=beside)
        download(reasons.reset_index(), "contributions")


def tissue() -> None:
    layers = Layers(view.cohort, run)
    signed = layers.of_kind("signed")[-1:] if signal else []
    titles = [*signed, layers.of_kind("marker")[0]]
    cells = layers.cells(samples.index[:1], titles, "cell_id", "important")
    panels, outlined = [layers.panel(cells, title) for title in titles], important_cells(cells) if signed else None
    figure = tissue_plot(
        cells,
        panels,
        Overlays(outlined, underlay=underlay_of(cohort, samples.index[0]), scale_bar=ScaleBar.of(cohort)),
        panel_pixels=250,
    )
    table = pd.concat([cells[["cell_id", "x", "y"]], *(panel.values.rename(panel.title) for panel in panels)], axis=1)
    chart(figure.update_layout(legend_font_size=9), table, "patient-tissue")
    what = "the chance" if run.meta["classes"] else "risk"
    key = f" Orange cells raise {what} and blue cells lower it; the outlined regions weigh most." if signed else ""
    st.caption(
        plain(
            f"The image {samples['sample_id'].iat[0]}, the largest of {len(samples)}.{key}".replace(
                ", the largest of 1.", "."
            )
        )
    )


def similar() -> None:
    if (ids := similar_patients(run, patient_id, view.ids)).empty:
        return
    table = pd.DataFrame({"Similar patients": ids, "Group": groups[ids].astype(str)}, ids)
    if info:
        rows, unit = cohort.outcome_rows(info.name).reindex(ids), info.unit or ""
        table["What happened"] = [
            row.label
            if info.classes
            else ""
            if pd.isna(row.time)
            else f"{'event' if row.event else 'event-free'} at {row.time:g} {unit}"
            for row in rows.itertuples()
        ]
    table = table.join(run.clinical[covariates[:3]], rsuffix=" ")
    texts = table.map(
        lambda value: "" if pd.isna(value) else plain(f"{value:g}" if isinstance(value, float) else value)
    )
    st.table(texts.rename(columns=plain), hide_index=True, border="horizontal")  # a data frame would print as a picture
    with st.container(key="saving-similar"):
        download(table, "similar")


with sheet:
    if signal:
        how_firm()
        prediction()
        by_name()
    if len(samples):
        tissue()
    if signal:
        similar()
    elif samples.empty:
        stop_with("This patient has no cells to draw.")
