"""Figures as files for print. Kaleido draws them in the computer's own Chrome, Chromium or Edge."""

import threading

import plotly.graph_objects as go

FORMATS = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}
_WIDTH = 860
_FONT = "Arial, Helvetica, sans-serif"
_PNG_SCALE = 4  # over 480 dots an inch across a journal's page
_one_browser = threading.Lock()


def can_save() -> bool:
    from choreographer.browsers.chromium import Chromium

    return Chromium.find_browser(skip_local=False) is not None


def as_file(figure: go.Figure, kind: str) -> bytes:
    import kaleido

    figure = go.Figure(figure).update_layout(font={"family": figure.layout.font.family or _FONT, "color": "black"})
    options = {
        "format": kind,
        "width": figure.layout.width or _WIDTH,
        "height": figure.layout.height,
        "scale": _PNG_SCALE if kind == "png" else 1,
    }
    with _one_browser:
        return kaleido.calc_fig_sync(figure.to_dict(), options, kopts={"mathjax": False})  # MathJax would be downloaded
