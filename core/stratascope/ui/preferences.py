"""Changing what a cohort keeps: its compartments, its colours, its unit of length and its ratios."""

from typing import Any

import streamlit as st

from stratascope.errors import InputError
from stratascope.figures.tissue import type_colours
from stratascope.spatial.zones import COMPARTMENTS
from stratascope.store.cohort import Cohort
from stratascope.store.preferences import change_preferences, preferences_of
from stratascope.ui.access import may_change, workspace_to_change
from stratascope.ui.widgets import plain


def _change(cohort: Cohort, **changes: Any) -> None:
    """For a callback. A visitor who may not change the workspace keeps corrected compartments for the visit."""
    if may_change():
        try:
            change_preferences(workspace_to_change().cohort(cohort.name), **changes)
        except (InputError, OSError) as error:
            st.error(plain(error))
    else:
        st.session_state.setdefault(f"compartments-{cohort.identity}", {}).update(changes["compartments"])


def compartments(cohort: Cohort) -> list[str]:
    """A control to correct them; and for each cell type, its compartment."""
    types, own = cohort.cell_types, st.session_state.get(f"compartments-{cohort.identity}", {})
    now = dict(zip(types, preferences_of(cohort).compartments_of(types), strict=True))
    now |= {name: compartment for name, compartment in own.items() if name in now}

    def move(compartment: str) -> None:
        chosen = st.session_state[f"types-{compartment}"]
        removed = {name: COMPARTMENTS[-1] for name in types if now[name] == compartment and name not in chosen}
        _change(cohort, compartments=removed | dict.fromkeys(chosen, compartment))

    with st.popover("Compartments", icon=":material/tune:"):
        kept = "The cohort keeps your corrections." if may_change() else "Your corrections last for this visit."
        st.caption(f"Guessed from the names of the cell types. {kept}")
        for compartment in COMPARTMENTS[:-1]:
            st.session_state[f"types-{compartment}"] = [name for name in types if now[name] == compartment]
            st.multiselect(compartment, types, key=f"types-{compartment}", on_change=move, args=(compartment,))
    return list(now.values())


def appearance(cohort: Cohort) -> None:
    """Controls for the unit of length, and for the cell types' colours."""
    if not may_change():
        return
    now = preferences_of(cohort)

    def set_unit() -> None:
        _change(cohort, microns_per_unit=st.session_state["microns"])

    def set_colour(name: str) -> None:
        _change(cohort, colours={name: st.session_state["type-colour"]})

    with st.popover("Unit and colours", icon=":material/palette:"):
        st.session_state["microns"] = now.microns_per_unit
        st.number_input(
            "Microns in one unit of the positions",
            1e-6,
            value=None,
            format="%g",
            key="microns",
            on_change=set_unit,
            placeholder="Unknown",
        )
        if types := cohort.cell_types:
            with st.container(horizontal=True, vertical_alignment="bottom"):
                name = st.selectbox("Cell type to colour", types)
                st.session_state["type-colour"] = type_colours(cohort)[types.index(name)]
                st.color_picker("Colour", key="type-colour", on_change=set_colour, args=(name,))


def ratios(cohort: Cohort) -> None:
    """A control to add a ratio of two cell types to the measurements."""
    with st.popover("Add a ratio", icon=":material/percent:"):
        pair = [st.selectbox(label, cohort.cell_types, None) for label in ("The number of", "Over the number of")]
        st.button("Add the ratio", disabled=None in pair, on_click=_change, args=(cohort,), kwargs={"ratios": [pair]})
