"""The tissue's named measurements: one at a time, by patient, as a map, and against outcome."""

import pandas as pd
import streamlit as st
from stratascope.figures.markers import heatmap
from stratascope.figures.patients import patient_map
from stratascope.figures.screens import screen_forest, screen_volcano
from stratascope.results import screens
from stratascope.results.measured import leaves_in_order
from stratascope.selection.divisions import TISSUE_CLUSTER, as_colours
from stratascope.spatial.clustering import MIN_MAPPED
from stratascope.stats.screening import normal_scores
from stratascope.store.derived import Screen
from stratascope.ui.access import may_change
from stratascope.ui.charts import chart
from stratascope.ui.grouping import Grouping, onward
from stratascope.ui.measured import show_measurement
from stratascope.ui.preferences import appearance, compartments, ratios
from stratascope.ui.screening import need_measurements, pick_screen, start_on_cohort, watch_cohort
from stratascope.ui.view import start_page
from stratascope.ui.widgets import choose, download, go_to, link, plain, show_table, stop_with, tabs

MAX_DRAWN = 40
MAX_PATIENTS_DRAWN = 300

view = start_page("Measurements", "This page shows what can be measured in the tissue, with no model.")
cohort = view.cohort
with st.container(horizontal=True):
    if cohort.cell_types and may_change():
        compartments(cohort)
        ratios(cohort)
    appearance(cohort)
measurements = need_measurements(view)
catalogue = measurements.catalogue


def one_measurement() -> None:
    leading = [screen.results.index[0] for screen in Screen.all_of(cohort) if screen.is_current]
    first = catalogue.index.get_loc(leading[-1]) if leading else 0
    show_measurement(view, measurements, choose("Measurement", catalogue.index, "measurement", index=first))


def by_patient() -> None:
    family = choose("Family", catalogue["family"].unique(), "family", width=320)
    values = measurements.by_patient(catalogue.index[catalogue["family"] == family]).reindex(view.ids).dropna(how="all")
    drawn = values.iloc[:MAX_PATIENTS_DRAWN, :MAX_DRAWN]
    scores = pd.DataFrame(normal_scores(drawn.to_numpy()), drawn.index, drawn.columns).where(drawn.notna())
    if not scores.empty:
        scores = scores.iloc[leaves_in_order(scores.fillna(0).to_numpy())]
    st.caption(
        f"{drawn.shape[1]:,} of {values.shape[1]:,} measurements, for {len(drawn):,} of {len(values):,} patients, with "
        "alike patients together. A gap is missing, not zero. The CSV has the values of all."
    )
    figure = heatmap(scores.T, "Normal score").update_xaxes(dtick=None)
    chart(figure, values.reset_index(), "patients")
    download(lambda: measurements.by_patient().reindex(view.ids).reset_index(), "measurements", "Every family as CSV")


def as_map() -> None:
    if (mapped := measurements.map) is None:
        if cohort.samples["patient_id"].nunique() < MIN_MAPPED:
            stop_with(f"A map needs {MIN_MAPPED} patients with cells.")
        st.info("A UMAP and clusters of the patients by all their measurements. The first takes about a minute.")
        if may_change():
            st.button("Map the patients", type="primary", on_click=start_on_cohort, args=("Map", "measure", cohort))
        return watch_cohort(cohort, "measure")
    table, patients = view.facets.table, mapped[mapped.index.isin(view.ids)]
    offered = sorted(table, key=lambda name: name != TISSUE_CLUSTER)
    colour = choose("Colour by", offered, "colour", width=320) if offered else "cluster"
    values = as_colours(table[colour] if offered else mapped[colour]).loc[patients.index]
    st.caption("Each point is a patient, near those with like measurements. Click one to open their tissue.")
    figure = patient_map(patients, values)
    for point in chart(
        figure, patients.reset_index(), "map", on_select="rerun", selection_mode="points"
    ).selection.points:
        own = cohort.samples_of(patients.index[[point["customdata"]]])
        go_to("tissue", sample=own.at[own["cells"].idxmax(), "sample_id"])
    if TISSUE_CLUSTER in table:
        onward(
            Grouping(TISSUE_CLUSTER, table[TISSUE_CLUSTER], view.facets.origins[TISSUE_CLUSTER]),
            None,
            "survival",
            "markers",
            "groups",
        )


def of_screen() -> None:
    if (screen := pick_screen(cohort)) is None:
        stop_with("This cohort has had no screen.", "findings", "Run one")
    st.markdown(f"**{plain(screens.verdict(screen))}**")
    table = screen.results.drop(columns="is_picked").reset_index()
    plots = {"Forest": screen_forest, "Volcano": screen_volcano}
    plot = st.segmented_control("Plot", plots, default="Forest", required=True, key="plot", bind="query-params")
    chart(plots[plot](screen), table, "screen")
    st.caption(
        "The leading effects were picked from many, so they overstate, and their intervals do not allow for that."
    )
    names = {"effect": f"log {screens.ratio_name(screen)}", "q": "FDR", "p_adjusted": "p, allowing for the search"}
    show_table(table, "results", table.rename(columns=names))
    st.subheader("The whole tissue, and each family")
    show_table(screen.tests.reset_index(), "tests")
    link("findings", "The findings, and another screen")


def definitions() -> None:
    st.caption("Agreement is the intraclass correlation among a patient's samples: 1 is perfect, and 0 is chance.")
    show_table(catalogue.reset_index()[["family", "measurement", "agreement", "definition"]], "definitions")


views = {"One measurement": one_measurement, "By patient": by_patient, "Map": as_map, "Screen": of_screen}
views["Definitions"] = definitions
views[tabs(list(views))]()
st.caption(plain(" ".join(measurements.meta["remarks"])))
