"""The import page's questions: guessed columns to confirm, outcomes, and whatever proved ambiguous."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.endpoints import class_labels, guess_survival, unit_in_name
from stratascope.readers.inputs import Inputs
from stratascope.readers.options import DAYS_IN, ImportOptions
from stratascope.readers.registries import known_outcomes, time_units
from stratascope.selection.divisions import MAX_GROUPS
from stratascope.ui.widgets import plain

MAX_SURVIVAL_OUTCOMES = 6


class Questions:
    """The ambiguities that one set of files has raised so far."""

    def __init__(self, files: str) -> None:
        self.files = files
        self.asked: dict[str, Ambiguous] = st.session_state.setdefault(f"questions-{files}", {})

    def add(self, error: Ambiguous) -> bool:
        """Whether the question is new."""
        return self.asked.setdefault(error.question, error) is error

    def answers(self, options: ImportOptions) -> ImportOptions:
        for question, error in self.asked.items():
            answer = st.session_state.get(f"{self.files}-{question}")
            if answer and error.setting == "event_values":
                unchosen = [choice for choice in error.choices if choice not in answer]
                options = replace(
                    options,
                    event_values=[*options.event_values, *answer],
                    censored_values=[*options.censored_values, *unchosen],
                )
            elif answer:
                options = replace(options, **{error.setting: answer})
        return options

    def ask(self) -> None:
        for question, error in self.asked.items():
            key, label = f"{self.files}-{question}", plain(question)
            with st.container(border=True):
                if error.setting == "event_values":
                    st.multiselect(label, error.choices, format_func=lambda choice: choice.rpartition("=")[2], key=key)
                else:
                    st.selectbox(label, error.choices, index=None, key=key)


def _column(label: str, columns: list[str], guess: str | None, key: str, none: str = "None") -> str:
    """The choice, or '' for no column."""
    choices = ["", *columns]
    index = choices.index(guess) if guess in columns else 0
    return st.selectbox(label, choices, index, format_func=lambda column: column or none, key=key)


def _confirm_markers(inputs: Inputs, key: str) -> dict[str, Any]:
    layout, head = inputs.layouts[0], inputs.sources[0].head
    if inputs.is_wide:
        label = f"Leave out any of the {len(layout.markers):,} markers"
        return {"ignore": [layout.markers[name] for name in st.multiselect(label, layout.markers, key=f"{key}-ignore")]}
    others = head.columns.difference([*layout.markers, *layout.markers.values()], sort=False)
    markers = st.multiselect("Markers", [*layout.markers, *others], list(layout.markers), key=f"{key}-markers")
    return {"markers": markers} if set(markers) != set(layout.markers) else {}


def confirm_columns(inputs: Inputs, options: ImportOptions, key: str) -> ImportOptions:
    """Only a choice that differs from the guess becomes an option, so that a tool's own conventions still apply."""
    layout, head, changed = inputs.layouts[0], inputs.sources[0].head, dict[str, Any]()
    columns = list(head.columns.difference(list(layout.markers.values()) if inputs.is_wide else [], sort=False))
    st.dataframe(head[columns].head(5), hide_index=True)
    by_phenotypes = [f"From {some(layout.phenotypes, 2)}"] if layout.phenotypes else []
    roles: dict[str, tuple[str, Sequence[str | None], str]] = {
        "sample": ("Image", [way[0] for way in layout.images], "The file's name"),
        "patient": ("Patient", [layout.patient], "From the clinical table"),
        "x": ("x", layout.x * (len(layout.x) == 1), "The middle of the box" if layout.x[1:] else "Guess again"),
        "y": ("y", layout.y * (len(layout.y) == 1), "The middle of the box" if layout.y[1:] else "Guess again"),
        "cell_type": ("Cell type", by_phenotypes or [layout.cell_type], "None"),
        "batch": ("Batch", [layout.batch or next(iter(inputs.clinical_batches), None)], "None"),
    }
    for place, (setting, (label, guesses, none)) in zip(st.columns(3) * 2, roles.items(), strict=True):
        guess = next(iter(guesses), None) or ""
        with place:
            choice = _column(
                label, list(dict.fromkeys([*columns, *filter(None, [guess])])), guess, f"{key}-{setting}", none
            )
        if choice != guess:
            changed[setting] = choice
    changed |= _confirm_markers(inputs, key)
    said = f"{layout.microns:g}, as the file says" if layout.microns else "Unknown"
    changed["microns_per_unit"] = st.number_input(
        "Microns in one unit of the positions",
        1e-6,
        value=None,
        format="%g",
        key=f"{key}-microns",
        placeholder=said,
        width=400,
    )
    return replace(options, **changed)


def confirm_patient_column(inputs: Inputs, columns: list[str], options: ImportOptions, key: str) -> ImportOptions:
    with st.container(width=400):
        label, none = "The clinical table's patient column", "The column that lists the images"
        choice = _column(label, columns, inputs.clinical_id, f"{key}-id", none)
    return options if choice == (inputs.clinical_id or "") else replace(options, clinical_id=choice)


def confirm_outcomes(clinical: pd.DataFrame, options: ImportOptions, key: str, *, guess: bool = True) -> ImportOptions:
    """Without `guess`, it starts with no survival outcome."""
    columns, known = list(clinical), known_outcomes(clinical)
    guessed = [(f"survival {n}" if n > 1 else "survival", *pair) for n, pair in enumerate(guess_survival(clinical), 1)]
    guesses, likely_count = known or guessed, len(known) or min(len(guessed), 1)
    count = st.number_input(
        "Survival outcomes", 0, MAX_SURVIVAL_OUTCOMES, likely_count * guess, key=f"{key}-count", width=200
    )
    by_dates = count > 0 and st.toggle("Compute times from two dates", key=f"{key}-dates")
    chosen = []
    for number in range(count):
        unnamed = f"survival {number + 1}" if number else "survival"
        name, time, event = guesses[number] if number < len(guesses) else (unnamed, None, None)
        parts = {"Start date": None, "End date": None} if by_dates else {"Time": time}
        first, *places, last = st.columns([2] * (len(parts) + 2) + [1], vertical_alignment="bottom")
        row = [first.text_input("Name", name, key=f"{key}-name{number}")]
        for place, (label, likely) in zip(places, (parts | {"Status": event}).items(), strict=True):
            with place:
                row.append(_column(label, columns, likely, f"{key}-{label}{number}", "Choose a column"))
        if not last.checkbox("Leave out", key=f"{key}-without{number}"):
            chosen.append(row)
    unit = None
    if chosen:
        named = "days" if by_dates else unit_in_name(chosen[0][1]) or time_units(clinical).get(chosen[0][1])
        unit = st.selectbox(
            "Time unit", list(DAYS_IN), None, key=f"{key}-unit", placeholder=named or "Unknown", width=200
        )
    few = [name for name in columns if 1 < class_labels(clinical[name]).nunique() <= MAX_GROUPS]
    labels = st.multiselect("Class outcomes", few, key=f"{key}-labels", help="Such as response to treatment.")
    two = [values for name in labels if len(values := class_labels(clinical[name]).dropna().unique()) == 2]
    positive = [
        st.selectbox("Positive class", sorted(pair, key=str.casefold), 1, key=f"{key}-class{n}", width=200)
        for n, pair in enumerate(two)
    ]
    purpose = "Columns known at diagnosis, such as age and stage, which the tissue should add to. Never other outcomes."
    covariates = st.multiselect("Covariates", columns, key=f"{key}-covariates", help=purpose)
    survival: dict[str, Any] = {"survival_dates" if by_dates else "survival": chosen}
    return replace(
        options,
        **survival,
        known_outcomes=False,
        time_unit=unit,
        labels=labels,
        positive=positive,
        covariates=covariates,
    )


def check_outcomes_named(options: ImportOptions) -> None:
    if not all(all(row) for row in [*options.survival, *options.survival_dates]):
        raise InputError("Each survival outcome needs a name and all its columns.")
