"""A viewer's changes to how a figure looks."""

import json
import re
from dataclasses import dataclass

import plotly.graph_objects as go
import plotly.io
from plotly.colors import hex_to_rgb

from stratascope.errors import InputError
from stratascope.figures.theme import text
from stratascope.settings import Settings, setting

FONTS = ("Arial", "Helvetica", "Times New Roman", "Georgia", "Courier New")
_HEX = "#[0-9A-Fa-f]{6}"
_TITLE_PIXELS = 45


@dataclass(frozen=True, kw_only=True)
class Style(Settings):
    title: str | None = setting(None, "above the figure")
    width: int | None = setting(None, "in pixels, of which 96 make an inch", within=(200, 3000))
    height: int | None = setting(None, "in pixels", within=(150, 3000))
    font: str | None = setting(None, "where the computer has it", choices=FONTS)
    font_size: int | None = setting(None, "in pixels", within=(6, 40))
    colours: tuple[str, ...] = ()  # in place of the figure's own, in their order

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(re.fullmatch(_HEX, colour) for colour in self.colours):
            raise InputError("Colours are written as #RRGGBB.")

    def to_text(self) -> str:
        return json.dumps(self.changed(), separators=(",", ":"))

    @classmethod
    def from_text(cls, stored: str) -> Style:
        try:
            return cls.from_json(json.loads(stored))
        except (ValueError, TypeError) as error:
            raise InputError("This link's style for a figure is damaged. Open the page from the sidebar.") from error

    def applied(self, figure: go.Figure) -> go.Figure:
        figure = _recoloured(figure, dict(zip(named_colours(figure), self.colours, strict=False)))
        font = {name: own for name, own in (("family", self.font), ("size", self.font_size)) if own}
        # The dashboard's theme sets a font for each of these.
        figure.update_layout(font=font, legend_font=font, width=self.width, height=self.height or figure.layout.height)
        figure.update_xaxes(tickfont=font, title_font=font).update_yaxes(tickfont=font, title_font=font)
        if self.title:
            title = {
                "text": text(self.title),
                "font": font,
                "yref": "container",
                "y": 1,
                "yanchor": "top",
                "pad": {"t": 10},
            }
            figure.update_layout(title=title, margin_t=(figure.layout.margin.t or 0) + _TITLE_PIXELS)
        return figure


def named_colours(figure: go.Figure) -> dict[str, str]:
    """The colours of its named series, each with the first name. A picture's colours are painted in, and have none."""
    found: dict[str, str] = {}
    for trace in () if figure.layout.images else figure.data:
        for part in ("line", "marker"):
            if trace.name and re.fullmatch(_HEX, str(colour := getattr(getattr(trace, part, None), "color", None))):
                found.setdefault(str(colour), trace.name)
    return found


def _recoloured(figure: go.Figure, changes: dict[str, str]) -> go.Figure:
    """A copy. A series' colour is also in its band, its marks and its row of the numbers at risk."""
    as_rgba = "rgba({}, {}, {},".format
    spellings = changes | {as_rgba(*hex_to_rgb(old)): as_rgba(*hex_to_rgb(new)) for old, new in changes.items()}
    spelt = rf"{_HEX}|rgba\(\d+, \d+, \d+,"
    return plotly.io.from_json(re.sub(spelt, lambda found: spellings.get(found[0], found[0]), figure.to_json()))
