"""The dashboard's entry point: navigation and access."""

import streamlit as st
from stratascope.errors import InputError
from stratascope.store.cohort import Cohort
from stratascope.store.sections import Sections
from stratascope.ui.access import show_account
from stratascope.ui.actions import ignore_double_clicks
from stratascope.ui.guard import gates
from stratascope.ui.selection import CohortKind, pick_subject
from stratascope.ui.view import pick_filters
from stratascope.ui.widgets import plain, take_linked_choices

RESULTS = {
    "Explore": {
        "findings": "summarize",
        "cohort": "bar_chart",
        "measurements": "straighten",
        "niches": "bubble_chart",
        "groups": "group_work",
        "map": "scatter_plot",
        "survival": "stacked_line_chart",
        "markers": "biotech",
        "gallery": "grid_view",
        "tissue": "blur_on",
        "regions": "hub",
        "calibration": "target",
        "evidence": "fact_check",
    },
    "For clinicians": {"stratification": "stairs", "patient": "person"},
}
PAGES = RESULTS | {
    "From H&E": {"expression": "genetics", "sections": "microbiology"},
    "Data and models": {
        "import": "upload_file",
        "quality": "rule",
        "phenotype": "category",
        "runs": "play_circle",
        "predict": "input",
        "share": "send",
    },
}
# The pages that are not, or not only, about cohorts of cells.
COHORT_KINDS: dict[str, list[CohortKind]] = {
    "expression": [Sections],
    "sections": [Sections],
    "calibration": [Cohort, Sections],
    "share": [Cohort, Sections],
}
# What the theme cannot do: put the cohort above the pages, stack columns on a tablet, and keep the count in sight.
STYLE = """<style>
[data-testid=stSidebarContent] { display: flex; flex-direction: column }
[data-testid=stSidebarUserContent] { padding-top: 0; padding-bottom: 0 }
[data-testid=stSidebarNav] { order: 1 }
@media (max-width: 1050px) { [data-testid=stColumn] { min-width: min(100%, 340px) } }
.st-key-count { position: fixed; top: .55rem; right: 12rem; z-index: 999991; width: auto }
@media print { .st-key-count { display: none } }
</style>"""


def main() -> None:
    # A Material icon would be fetched from Google.
    st.set_page_config(page_icon="🔬", layout="wide", initial_sidebar_state=230)
    st.html(STYLE)
    sections = {
        section: [
            st.Page(f"pages/{name}.py", title=name.title(), icon=f":material/{icon}:") for name, icon in pages.items()
        ]
        for section, pages in PAGES.items()
    }
    page = st.navigation(sections, expanded=True)
    try:
        shows_results = any(page in sections[section] for section in RESULTS)
        pick_subject(COHORT_KINDS.get(page.url_path, [Cohort]), shows_results=shows_results)
        pick_filters()
        take_linked_choices()
        show_account()
        ignore_double_clicks()
        if target := st.session_state.pop("go_to", None):
            st.switch_page(target)
        page.run()
    except (InputError, OSError) as error:
        st.error(plain(error))


app = st.App(main, middleware=gates(st.get_option("server.allowedHosts")))
