"""Small linked charts, one a column, that set the filters of every page."""

from dataclasses import replace

import pandas as pd
import streamlit as st
from stratascope.figures.cohort import facet_charts
from stratascope.selection.filters import MISSING, SAVED, is_continuous, level_filter, levels_of, range_filter
from stratascope.selection.origins import SEARCHED
from stratascope.ui.charts import chart
from stratascope.ui.grouping import saving_form
from stratascope.ui.view import filters, set_filters, start_page
from stratascope.ui.widgets import choose, download, link, plain, stop_with

CHARTS_A_PAGE = 12

view = start_page("Cohort", "This page charts each clinical column, and sets the filters.", may_be_empty=True)
cohort, facets, filtered = view.cohort, view.facets, view.filtered
top = st.container(horizontal=True, vertical_alignment="bottom")
table = facets.table
columns = [name for name in table if table[name].notna().any() and name not in ("Score halves", "Score tertiles")]
if not columns:
    stop_with("This cohort has no clinical columns to chart.", "import", "Add some", tab="More columns")
first = [name for name in columns if facets.origins[name].models or name in cohort.meta["covariates"]]
columns = list(dict.fromkeys([*first, *columns]))
pages = {
    f"{n + 1} to {min(n + CHARTS_A_PAGE, len(columns))} of {len(columns)}": n
    for n in range(0, len(columns), CHARTS_A_PAGE)
}
with top:
    start = pages[choose("Columns", pages, "columns")] if len(pages) > 1 else 0
    with st.popover("Add an exact filter", icon=":material/filter_alt:"):
        column = st.selectbox("Column", [*columns, *([SAVED] if facets.saved else [])])
        if column != SAVED and is_continuous(table[column]):
            low = st.number_input("From", value=float(table[column].min()), format="%g")
            lines = [range_filter(column, low, st.number_input("To", value=float(table[column].max()), format="%g"))]
        else:
            levels = facets.saved if column == SAVED else [*levels_of(table[column]).cat.categories, MISSING]
            lines = [level_filter(column, level) for level in st.multiselect("Values", levels)]
        st.button("Add the filter", type="primary", on_click=set_filters, args=([*filters(), *lines],))
st.caption("Click a bar to keep those patients on every page. Click another to add it, or the same to undo.")
if filters():
    st.markdown(plain(f"Filters: {'; '.join(filters())}"))
bars = pd.concat(
    [facets.bars(name, filtered.ids) for name in columns[start : start + CHARTS_A_PAGE]], ignore_index=True
)


def toggle_bars() -> None:
    rows = sorted({point["customdata"] for point in st.session_state["chart-cohort"].selection.points})
    picked = bars["filter"].iloc[rows].dropna().tolist()
    undo = set(picked) <= set(filters())
    set_filters([line for line in filters() if line not in picked] if undo else [*filters(), *picked])


figure = facet_charts(bars).update_layout(meta=filters())  # a figure that changes forgets its selection
chart(
    figure,
    bars[["column", "label", "patients", "left"]],
    "cohort",
    on_select=toggle_bars,
    selection_mode="points",
)
if filtered.ids.empty:
    stop_with("The filters leave no one.")
if filters():
    st.subheader("Keep these patients as a group")
    origin = filtered.origin
    if filtered.has_range and not st.checkbox("The ends of the ranges were fixed before looking at outcomes"):
        origin = replace(origin, untestable=origin.untestable or SEARCHED)
        st.caption("Until that is ticked, the group gets no p-value against outcome.")
    saving_form(cohort, filtered.ids, "; ".join(filters()), origin, "filtered")
with st.container(horizontal=True, vertical_alignment="center"):
    link("survival", "Their survival")
    if view.run:
        link("map", "On the map")
    download(table.loc[filtered.ids].reset_index(), "patients", "These patients as CSV")
