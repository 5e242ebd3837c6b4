"""The dashboard's entry point: navigation and access."""

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from stratascope.errors import InputError
from stratascope.ui.selection import pick_run
from stratascope.ui.widgets import plain

PAGES = {
    "Results": {
        "overview": "summarize",
        "map": "scatter_plot",
        "survival": "stacked_line_chart",
        "markers": "biotech",
        "calibration": "target",
        "tissue": "blur_on",
        "regions": "hub",
        "evidence": "fact_check",
    },
    "From H&E": {"expression": "genetics", "sections": "microbiology"},
    "Data and models": {"import": "upload_file", "quality": "rule", "runs": "play_circle", "predict": "input"},
}


def main() -> None:
    st.set_page_config(page_icon="🔬", layout="wide")  # a Material icon would be fetched from Google
    sections = {
        section: [
            st.Page(f"pages/{name}.py", title=name.title(), icon=f":material/{icon}:") for name, icon in pages.items()
        ]
        for section, pages in PAGES.items()
    }
    page = st.navigation(sections, expanded=True)
    pick_run()
    if target := st.session_state.pop("go_to", None):
        st.switch_page(target)
    try:
        page.run()
    except (InputError, OSError) as error:
        st.error(plain(error))


# Streamlit checks the Host of its socket alone; this also covers downloads, against DNS rebinding.
hosts = Middleware(
    TrustedHostMiddleware, allowed_hosts=st.get_option("server.allowedHosts") or ["localhost", "127.0.0.1"]
)
app = st.App(main, middleware=[hosts])
