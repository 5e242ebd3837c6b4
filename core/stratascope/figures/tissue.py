"""One sample's cells, in panels side by side, at true aspect and with y pointing down as in the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import shapely

from stratascope.figures import theme
from stratascope.figures.raster import Canvas, Window, data_address, spacing_of
from stratascope.figures.scale_bar import ScaleBar
from stratascope.figures.theme import coloured, styled
from stratascope.spatial.zones import ZONES
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Measurements
from stratascope.store.preferences import preferences_of
from stratascope.store.run import Run
from stratascope.store.underlays import Underlay

MAX_SINGLE_CELLS = 1500
MAX_CELLS_WITH_EDGES = 20_000
LIT = "Cells of: "  # starts the title of a measurement's layer
_SCALE_SAMPLE = 100_000
_BAR_BELOW = {
    "orientation": "h",
    "thickness": 10,
    "xanchor": "left",
    "y": -0.01,
    "yanchor": "top",
    "exponentformat": "e",
}
_MOSTLY_ZERO = 0.7
_RARE_COLOURS = [[0, "#E4E4E4"], [0.4, "#56B4E9"], [1, "#08306B"]]
_IMPORTANCE_COLOURS = [[0, "#E4E4E4"], [0.35, "#F4B860"], [0.7, "#C8412D"], [1, "#4A0C3B"]]


@dataclass(frozen=True)
class Panel:
    title: str
    values: pd.Series  # groups or numbers
    kind: str = "marker"  # or "importance", "signed" or "reason"
    palette: Sequence[str] = theme.PALETTE  # of groups, by their place among the categories


@dataclass(frozen=True)
class Overlays:
    outlined: np.ndarray | None = None  # marks cells
    edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))  # pairs of row numbers
    contacts: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))  # the same, drawn bold
    underlay: Underlay | None = None
    opacity: float = 1  # of the cells
    scale_bar: ScaleBar | None = None


def type_colours(cohort: Cohort) -> list[str]:
    """For each cell type, the colour that a user chose, or else the palette's. New labels leave old types theirs."""
    places: dict[str, int] = {}
    for version in range(cohort.version + 1):
        types = cohort.at(version).cell_types
        places = {name: places[name] for name in types if name in places}
        free = sorted(set(range(len(types))) - set(places.values()))
        places |= zip([name for name in types if name not in places], free, strict=False)
    chosen = preferences_of(cohort).colours
    return [chosen.get(name, theme.colour(places[name])) for name in cohort.cell_types]


def _groups(codes: pd.Series, names: Sequence[str]) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, names), codes.index)


@dataclass(frozen=True)
class Layers:
    """What panels can show of a cohort's cells, of a run's explanation of them, and of their measurements."""

    cohort: Cohort
    run: Run | None
    measurements: Measurements | None = None
    lit: Sequence[str] = ()  # the measurements whose cells get a layer

    @cached_property
    def columns(self) -> dict[str, tuple[str, str]]:
        """By title: the column of the cells, and the kind of colours."""
        layers = {}
        if self.run:
            by_class = {
                f"Contribution to {name}": f"contribution_{n}" for n, name in enumerate(self.run.meta["classes"] or [])
            }
            signed = by_class if "contribution_0" in self.run.cell_columns else {"Contribution": "contribution"}
            layers = {"Importance": ("importance", "importance")} | {
                title: (own, "signed") for title, own in signed.items()
            }
            by_reason = (own for own in self.run.cell_columns if own.startswith("reason_"))
            layers |= {own.replace("reason_", "Reason "): (own, "reason") for own in by_reason}
            layers = {title: layer for title, layer in layers.items() if layer[0] in self.run.cell_columns}
        if self.cohort.cell_types:
            layers["Cell type"] = ("cell_type", "marker")
        if self.measurements:
            layers |= {"Niche": ("niche", "place")} if self.measurements.niche_names else {}
            layers |= {"Zone": ("zone", "place")} if "zones" in set(self.measurements.catalogue["family"]) else {}
            layers |= {LIT + name: (name, "lit") for name in self.lit}
        return layers | {f"Marker {name}": (f"m{n}", "marker") for n, name in enumerate(self.cohort.markers)}

    def of_kind(self, *kinds: str) -> list[str]:
        return [title for title, (_, kind) in self.columns.items() if kind in kinds]

    def cells(self, samples: Sequence[int] | pd.Index, titles: Iterable[str], *more: str) -> pd.DataFrame:
        """The samples' cells by number, with these layers' columns, and those of `more` that there are."""
        wanted = [*more]
        for column, kind in map(self.columns.__getitem__, titles):
            wanted += ["cell_type", "niche", self._marker_column(column)] if kind == "lit" else [column]
        cells = self.cohort.sample_cells(samples, wanted)
        if self.measurements and {"niche", "zone"} & set(wanted):
            cells = cells.join(self.measurements.places(samples))
        return self.run.explaining(cells, wanted) if self.run else cells

    def panel(self, cells: pd.DataFrame, title: str) -> Panel:
        column, kind = self.columns[title]
        if self.measurements and kind == "lit":
            return self._lit_panel(cells, self.measurements, column)
        if self.measurements and kind == "place":
            return Panel(title, _groups(cells[column], self.measurements.niche_names if column == "niche" else ZONES))
        if self.run and kind == "reason":
            named = self.run.reasons(self.cohort.samples.at[cells["sample"].iat[0], "patient_id"])
            names = named.dropna(subset="family")["measurement"] if len(named) else pd.Series()
            return Panel(names.get(int(column.removeprefix("reason_")), title), cells[column], kind)
        if column == "cell_type":
            return Panel(title, _groups(cells[column], self.cohort.cell_types), palette=type_colours(self.cohort))
        return Panel(title.removeprefix("Marker "), cells[column], kind)

    def _marker_column(self, measurement: str) -> str:
        marker = self.measurements.catalogue.at[measurement, "marker"] if self.measurements else None
        return "" if pd.isna(marker) else self.cohort.marker_column(str(marker))

    def _lit_panel(self, cells: pd.DataFrame, measurements: Measurements, name: str) -> Panel:
        """The measurement's niche, its marker in its population, or its populations. Other cells are faint."""
        row = measurements.catalogue.loc[name]
        if pd.notna(row["niche"]):
            members = {measurements.niche_names[int(row["niche"])]: cells["niche"] == row["niche"]}
        else:
            codes = measurements.meta["populations"]
            members = {own: cells["cell_type"].isin(codes[own]) for own in row[["first", "second"]].dropna()}
        if column := self._marker_column(name):
            return Panel(name, cells[column].where(members[row["first"]]) if members else cells[column])
        lit = pd.Series(np.select(list(members.values()), range(len(members)), -1), cells.index)
        return Panel(name, _groups(lit, list(members)), palette=(theme.RED, theme.BLUE))


def important_cells(cells: pd.DataFrame) -> np.ndarray | None:
    """True for each; None where there is none."""
    important = (
        cells["important"].eq(True).to_numpy(bool, na_value=False) if "important" in cells else np.zeros(0, bool)
    )
    return important if important.any() else None


def _path(lines: Iterable[np.ndarray]) -> str:
    """Lines [points, 2] as one SVG path."""
    return "".join("M" + "L".join(f"{x:.10g},{y:.10g}" for x, y in line.round(6).tolist()) for line in lines)


def region_outlines(xy: np.ndarray, spacing: float) -> list[np.ndarray]:
    """The borders of the area that these cells cover."""
    discs = shapely.buffer(shapely.points(xy), 1.3 * spacing, quad_segs=3)
    area = shapely.union_all(discs).buffer(-0.5 * spacing, quad_segs=2).simplify(spacing / 10)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]


def colour_scale(panel: Panel) -> dict[str, Any] | None:
    """None for groups. The extreme half per cent of values share the end colours."""
    if not pd.api.types.is_numeric_dtype(panel.values):
        return None
    values = panel.values.iloc[:: len(panel.values) // _SCALE_SAMPLE + 1].dropna().to_numpy(float)
    values = values if len(values) else np.zeros(1)
    if panel.kind in ("signed", "reason"):
        reach = np.quantile(np.abs(values), 0.995 if panel.kind == "signed" else 1) or 1  # a reason may be a few cells
        return {"colorscale": theme.DIVERGING, "cmin": -reach, "cmax": reach}
    colours = _IMPORTANCE_COLOURS if panel.kind == "importance" else theme.SEQUENTIAL
    if panel.kind == "marker" and (values == 0).mean() >= _MOSTLY_ZERO:  # dark zeros would hide a rare gene
        colours = _RARE_COLOURS
    top = np.quantile(values, 0.995)
    return {"colorscale": colours, "cmin": values.min(), "cmax": top if top > values.min() else values.max()}


def key_traces(panel: Panel, scale: dict[str, Any] | None, start: float, length: float) -> list[dict[str, Any]]:
    """A colour bar or a legend, with no points of its own."""
    empty = {"x": [None], "y": [None], "mode": "markers", "hoverinfo": "skip"}
    if scale:
        marker = scale | {"color": [scale["cmin"]], "colorbar": _BAR_BELOW | {"x": start, "len": length}}
        return [empty | {"marker": marker, "showlegend": False}]
    return [
        empty | {"name": name, "marker": {"color": colour, "size": 9}}
        for name, colour, _ in coloured(panel.values, panel.palette)
    ]


def picture_at(window: Window, source: str, axes: str = "", **more: Any) -> dict[str, Any]:
    place = {"x": window.left, "y": window.top, "sizex": window.size[0], "sizey": window.size[1], "sizing": "stretch"}
    return {"source": source, "xref": f"x{axes}", "yref": f"y{axes}", "layer": "below", **place, **more}


def _dots(cells: pd.DataFrame, panel: Panel, scale: dict[str, Any] | None, **look: float) -> list[dict[str, Any]]:
    values = panel.values
    ids = np.array(theme.texts(cells["cell_id"])) if "cell_id" in cells else np.full(len(cells), "")
    parts: list[tuple[np.ndarray, dict[str, Any], str]] = [(np.flatnonzero(values.isna()), {"color": theme.FAINT}, "")]
    if scale:
        numbers = values.to_numpy(np.float32, na_value=np.nan)
        order = np.argsort(np.abs(numbers))[: np.isfinite(numbers).sum()]  # the strongest on top
        parts.append((order, {"color": numbers[order], **scale}, ""))
    else:
        parts += [
            (np.flatnonzero(rows), {"color": colour}, name) for name, colour, rows in coloured(values, panel.palette)
        ]
    traces = []
    for rows, marker, name in (part for part in parts if len(part[0])):
        value = "%{fullData.name}" if name else "%{marker.color:.3g}" if "cmin" in marker else "no value"
        hover = {"text": ids[rows].tolist(), "name": name, "hovertemplate": f"Cell %{{text}}<br>{value}<extra></extra>"}
        place = {axis: cells[axis].to_numpy()[rows] for axis in "xy"}
        traces.append({**place, **hover, "mode": "markers", "marker": marker | look, "showlegend": False})
    return traces


def _lines(xy: np.ndarray, view: Window, overlays: Overlays) -> list[tuple[str, str, float]]:
    """Paths with their colours and widths. They are shapes, which draw far faster than traces."""
    kinds = (overlays.edges, theme.GREY, 0.6), (overlays.contacts, "#000000", 2.5)
    return [(_path(xy[pairs[view.holds(xy)[pairs].any(axis=1)]]), *look) for pairs, *look in kinds if len(pairs)]  # type: ignore[misc]


def tissue_plot(
    cells: pd.DataFrame,
    panels: Sequence[Panel],
    overlays: Overlays,
    window: Window | None = None,
    *,
    panel_pixels: int = 470,
    max_single_cells: int = MAX_SINGLE_CELLS,
) -> go.Figure:
    """Few cells in the window are drawn one by one, and more as a picture of them all."""
    xy = cells[["x", "y"]].to_numpy()
    spacing = spacing_of(xy)
    rows: np.ndarray | slice = np.flatnonzero(window.holds(xy)) if window else slice(None)
    view = window or Window.around(xy).grown(2 * spacing)
    canvas = Canvas(xy[rows], view, spacing, 2 * panel_pixels)
    single, lines, outline = len(canvas.xy) <= max_single_cells, _lines(xy, view, overlays), None
    if overlays.outlined is not None and single:
        lines.append((_path(region_outlines(canvas.xy[overlays.outlined[rows]], spacing)), "#222222", 1.3))
    elif overlays.outlined is not None:
        outline = canvas.outline(overlays.outlined[rows])
    photograph = overlays.underlay and data_address(canvas.photograph(overlays.underlay), "jpeg")
    size = float(np.clip(0.85 * spacing * panel_pixels / view.size.max(), 2.5, 16))
    data, images, shapes, legend_rows = list[dict[str, Any]](), [], list[dict[str, Any]](), 0
    layout = theme.panel_grid([panel.title for panel in panels], len(panels), gaps=(0.02, 0))
    of_groups = {panel.title: panel for panel in panels if not pd.api.types.is_numeric_dtype(panel.values)}
    for number, panel in enumerate(panels):
        axes, scale, values = theme.axis_suffix(number), colour_scale(panel), panel.values.iloc[rows]
        in_view = replace(panel, values=values)
        # Two invisible corners let a drag select over a picture too.
        traces = [{"x": [view.left, view.right], "y": [view.top, view.bottom], "hoverinfo": "skip", **theme.INVISIBLE}]
        if photograph:
            # Plotly takes two images of exactly one size and place for the same image.
            images.append(picture_at(view.grown(1e-6 * view.size.max()), photograph, axes))
        if single:
            traces += _dots(cells.iloc[rows], in_view, scale, size=size, opacity=overlays.opacity)
        else:
            picture = data_address(canvas.paint(values, scale, outline, panel.palette))
            images.append(picture_at(view, picture, axes, opacity=overlays.opacity))
        keys = key_traces(in_view, scale, (number + 0.1) / len(panels), 0.8 / len(panels))
        if scale:
            traces += keys
        elif of_groups[panel.title] is panel:
            heading = {"x": [None], "y": [None], "mode": "none", "name": f"<b>{theme.text(panel.title)}</b>"}
            traces += [heading, *keys] if len(of_groups) > 1 else keys
            legend_rows += values.nunique() // 5 + 1
        data += [trace | {"xaxis": f"x{axes}", "yaxis": f"y{axes}"} for trace in traces]
        shapes += [
            {"type": "path", "xref": f"x{axes}", "yref": f"y{axes}", "path": path, "opacity": 1}
            | {"line": {"color": colour, "width": width}, "fillcolor": "rgba(0, 0, 0, 0)"}
            for path, colour, width in lines
            if path
        ]
        if overlays.scale_bar and not number:
            bar, label = overlays.scale_bar.drawn(view, axes)
            shapes.append(bar)
            layout["annotations"].append(label)
        for axis, ends in (("x", [view.left, view.right]), ("y", [view.bottom, view.top])):
            layout[f"{axis}axis{axes}"] |= {"visible": False, "constrain": "domain", "range": ends}
            layout[f"{axis}axis{axes}"] |= {"matches": axis} if number else {}
        layout[f"yaxis{axes}"]["constraintoward"] = "top"
    layout["yaxis"]["scaleanchor"] = "x"
    # The ground is white in the dark theme too, since the colours are chosen against it.
    layout |= {"images": images, "shapes": shapes, "plot_bgcolor": "white", "showlegend": True}
    layout["legend"] = {"orientation": "h", "y": -0.14, "yanchor": "top"}
    height = int(np.clip(panel_pixels * view.size[1] / view.size[0], 0.6 * panel_pixels, 1.3 * panel_pixels))
    return styled(go.Figure(data, layout), height=height + 110 + 24 * legend_rows)


def cell_map(cells: pd.DataFrame, panel: Panel) -> go.Figure:
    """Cells at their umap_1 and umap_2, drawn as tissue is."""
    places = pd.DataFrame({"x": cells["umap_1"], "y": -cells["umap_2"]}, dtype=float)
    return tissue_plot(places, [replace(panel, title="UMAP of a sample of the cells")], Overlays())
