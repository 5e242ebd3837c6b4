"""The pages, arranged by the three questions. An entry of the sidebar has one page or a few, and a next step."""

from dataclasses import dataclass

import streamlit as st

from stratascope.errors import InputError
from stratascope.ui.widgets import link, plain

FIRST_PAGE = "findings"
# On leaving a page, Streamlit first adds that page to the history without its choices, which is where Back would land.
_ONE_STEP_AN_ACTION = """<script>if (!window.stepsMerged) {
  window.stepsMerged = true;
  let hasActed = false;
  const push = history.pushState.bind(history);
  for (const kind of ["click", "pointerup", "keydown"]) addEventListener(kind, () => { hasActed = true }, true);
  addEventListener("popstate", () => { hasActed = false });
  history.pushState = (...step) => { hasActed ? push(...step) : history.replaceState(...step); hasActed = false };
}</script>"""


@dataclass(frozen=True)
class Entry:
    pages: tuple[str, ...]  # the first is in the sidebar
    icon: str
    next_page: str
    next_step: str
    shows_results: bool = True


ENTRIES = {
    "Data": [
        Entry(("import", "quality"), "upload_file", "cohort", "see who is in the cohort", shows_results=False),
        Entry(("expression", "sections"), "genetics", "findings", "ask what goes with outcome", shows_results=False),
        Entry(("share",), "send", "findings", "go back to the findings", shows_results=False),
    ],
    "What is in my cohort?": [
        Entry(("cohort", "groups"), "bar_chart", "tissue", "look at the tissue"),
        Entry(("phenotype", "niches"), "category", "findings", "ask what goes with outcome"),
        Entry(("tissue",), "blur_on", "findings", "ask what goes with outcome"),
    ],
    "What goes with outcome?": [
        Entry(("findings",), "summarize", "measurements", "look at one measurement"),
        Entry(("measurements", "markers"), "straighten", "survival", "see how groups fare"),
        Entry(("survival", "regression"), "stacked_line_chart", "runs", "train a model"),
    ],
    "Can it be predicted?": [
        Entry(("runs", "predict"), "play_circle", "evidence", "check the evidence", shows_results=False),
        Entry(("evidence", "calibration"), "fact_check", "map", "see where the evidence lies"),
        Entry(("map", "gallery", "regions"), "scatter_plot", "stratification", "see the risk groups"),
        Entry(("stratification", "patient"), "stairs", "share", "send a report"),
    ],
}


def entry_of(page: str) -> Entry:
    return next(entry for entries in ENTRIES.values() for entry in entries if page in entry.pages)


def navigate() -> tuple[st.Page, str]:
    """The page that the address asks for, and its name."""
    sections = {
        section: [
            st.Page(
                f"pages/{name}.py",
                title=name.title(),
                icon=f":material/{entry.icon}:",
                default=name == FIRST_PAGE,
                visibility="visible" if name == entry.pages[0] else "hidden",
            )
            for entry in entries
            for name in entry.pages
        ]
        for section, entries in ENTRIES.items()
    }
    page = st.navigation(sections, expanded=True)
    return page, page.url_path or FIRST_PAGE


def merge_history_steps() -> None:
    with st.sidebar:
        st.html(_ONE_STEP_AN_ACTION, unsafe_allow_javascript=True)


def run_in_frame(page: st.Page, name: str) -> None:
    """Between its entry's other pages and the next step, which are drawn first because a page may stop early."""
    entry = entry_of(name)
    with st.container(horizontal=True, key="views", gap="small"):
        for view in entry.pages if len(entry.pages) > 1 else ():
            st.page_link(f"pages/{view}.py", label=view.title(), icon="")
    body = st.container(key="page")
    with st.container(key="next-step"):
        link(entry.next_page, f"Next: {entry.next_step}")
    with body:
        try:
            page.run()
        except (InputError, OSError) as error:
            st.error(plain(error))
