"""The import page's questions: guessed columns to confirm, outcomes, and whatever proved ambiguous."""

from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from stratascope.errors import Ambiguous, InputError
from stratascope.readers.cohort_import import Inputs
from stratascope.readers.endpoints import class_labels, guess_survival, unit_in_name
from stratascope.readers.options import DAYS_IN, ImportOptions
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


def _column(label: str, columns: list[str], guess: str | None, key: str, placeholder: str = "None") -> str | None:
    index = columns.index(guess) if guess in columns else None
    return st.selectbox(label, columns, index, key=key, placeholder=placeholder)


def confirm_columns(inputs: Inputs, options: ImportOptions, key: str) -> ImportOptions:
    """Only a choice that differs from the guess becomes an option, so that a tool's own conventions still apply."""
    if (layout := inputs.layout) is None:
        return options
    columns, changed = list(inputs.sources[0].head), dict[str, Any]()
    roles = {
        "sample": ("Image", next(iter(layout.samples), None), "The file's name"),
        "patient": ("Patient", layout.patient, "From the clinical table"),
        "x": ("x", layout.x[0] if len(layout.x) == 1 else None, "The middle of the box"),
        "y": ("y", layout.y[0] if len(layout.y) == 1 else None, "The middle of the box"),
        "cell_type": ("Cell type", layout.cell_type, "None"),
        "batch": ("Batch", layout.batch, "None"),
    }
    for place, (setting, (label, guess, placeholder)) in zip(st.columns(3) * 2, roles.items(), strict=True):
        with place:
            choice = _column(label, columns, guess, f"{key}-{setting}", placeholder)
        if choice not in (guess, None):
            changed[setting] = choice
    others = [column for column in columns if column not in layout.markers.values()]
    markers = st.multiselect("Markers", [*layout.markers, *others], list(layout.markers), key=f"{key}-markers")
    if set(markers) != set(layout.markers):
        changed["markers"] = markers
    unit = "Microns in one unit of the positions"
    changed["microns_per_unit"] = st.number_input(
        unit, 1e-6, value=None, format="%g", key=f"{key}-microns", placeholder="As the file says, or unknown", width=400
    )
    if inputs.clinical is not None:
        label = "The clinical table's patient column"
        choice = _column(
            label, list(inputs.clinical), inputs.clinical_id, f"{key}-id", "The column that lists the images"
        )
        changed["clinical_id"] = choice if choice != inputs.clinical_id else options.clinical_id
    return replace(options, **changed)


def confirm_outcomes(clinical: pd.DataFrame, options: ImportOptions, key: str, *, guess: bool = True) -> ImportOptions:
    """Without `guess`, it starts with no survival outcome."""
    columns, guesses = list(clinical), guess_survival(clinical)
    count = st.number_input(
        "Survival outcomes", 0, MAX_SURVIVAL_OUTCOMES, int(guess and bool(guesses)), key=f"{key}-count", width=200
    )
    by_dates = count > 0 and st.toggle("Compute times from two dates", key=f"{key}-dates")
    chosen = []
    for number in range(count):
        time, event = guesses[number] if number < len(guesses) else (None, None)
        parts = {"Start date": None, "End date": None} if by_dates else {"Time": time}
        places = st.columns(len(parts) + 2)
        row = [
            places[0].text_input("Name", f"survival {number + 1}" if number else "survival", key=f"{key}-name{number}")
        ]
        for place, (label, likely) in zip(places[1:], (parts | {"Status": event}).items(), strict=True):
            with place:
                row.append(_column(label, columns, likely, f"{key}-{label}{number}", "Choose a column") or "")
        chosen.append(row)
    unit = None
    if chosen:
        named = "days" if by_dates else unit_in_name(chosen[0][1])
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
    return replace(options, **survival, time_unit=unit, labels=labels, positive=positive, covariates=covariates)


def check_outcomes_named(options: ImportOptions) -> None:
    if not all(all(row) for row in [*options.survival, *options.survival_dates]):
        raise InputError("Each survival outcome needs a name and all its columns.")
