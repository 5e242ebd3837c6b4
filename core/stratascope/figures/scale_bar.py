"""A scale bar for pictures of tissue."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stratascope.figures.raster import Window
from stratascope.store.cohort import Cohort
from stratascope.store.preferences import preferences_of


@dataclass(frozen=True)
class ScaleBar:
    microns_per_unit: float | None  # None: the bar is in the positions' own unit

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        return cls(preferences_of(cohort).microns_per_unit)

    def drawn(self, view: Window, axes: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The shape and the annotation of a round length, at most a quarter of the view's width."""
        factor = self.microns_per_unit or 1
        decade = 10 ** np.floor(np.log10(longest := view.size[0] * factor / 4))
        length = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= longest)
        left, y = view.left + 0.04 * view.size[0], view.bottom - 0.03 * view.size[1]
        place = {"xref": f"x{axes}", "yref": f"y{axes}"}
        bar = {"type": "line", "x0": left, "x1": left + length / factor, "y0": y, "y1": y, "opacity": 1}
        label = {"text": f"{length:,g} {'µm' if self.microns_per_unit else 'units'}", "x": left, "y": y, "yshift": 3}
        label |= {
            "xanchor": "left",
            "yanchor": "bottom",
            "showarrow": False,
            "font": {"color": "black"},
            "bgcolor": "white",
        }
        return bar | place | {"line": {"color": "black", "width": 4}}, label | place
