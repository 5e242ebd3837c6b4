"""Starting a training: by one button, or by a form that is made from the model's declared settings."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from itertools import batched
from typing import Any

import pandas as pd
import streamlit as st

from stratascope.errors import InputError, some
from stratascope.models.registry import Estimator, Kind, ModelSpec
from stratascope.settings import Declared, EvaluateSettings, Settings
from stratascope.store.cohort import Cohort, OutcomeInfo
from stratascope.store.run import Run
from stratascope.ui.access import may_change
from stratascope.ui.jobs import new_job, start_on_run
from stratascope.ui.selection import turn_to
from stratascope.ui.widgets import choose, link, plain


def _widget(own: Declared, key: str) -> Any:
    label, shared = own.name.replace("_", " ").capitalize(), dict[str, Any](key=key, help=plain(own.help))
    if own.kind is bool:
        return st.toggle(label, own.default, **shared)
    if own.is_tuple:
        offered = list(map(str, own.choices or own.default or ()))
        items = st.multiselect(
            label, offered, list(map(str, own.default or ())), accept_new_options=not own.choices, **shared
        )
        try:
            return None if own.default is None and not items else tuple(map(own.kind, items))
        except ValueError as error:
            raise InputError(f"The setting '{own.name}' takes numbers, not {some(items)}.") from error
    if own.choices:
        return st.selectbox(
            label,
            own.choices,
            None if own.default is None else own.choices.index(own.default),
            placeholder="Automatic",
            **shared,
        )
    if own.kind is str:
        return st.text_input(label, own.default or "", **shared).strip() or own.default
    low, high = map(own.kind, own.within) if own.within else (None, None)
    default = None if own.default is None else own.kind(own.default)
    return st.number_input(label, low, high, default, format="%g" if own.kind is float else None, **shared)


def settings_form(
    settings: type[Settings], key: str, *, without: Collection[str] = (), columns: int = 2
) -> dict[str, Any]:
    """A widget for each declared setting, but for those that the page asks for in its own way."""
    shown, values = [own for own in settings.declared() if own.name not in without], {}
    for row in batched(shown, columns, strict=False):
        for place, own in zip(st.columns(columns, vertical_alignment="bottom"), row, strict=False):
            with place:
                values[own.name] = _widget(own, f"{key}-{own.name}")
    return values


def pick_model(kind: Kind, specs: Iterable[ModelSpec], *, without: Collection[str] = ()) -> tuple[str, dict[str, Any]]:
    """A model's name and its settings."""
    by_name = {spec.name: spec for spec in specs}
    name = choose("Model", by_name, "model", format_func=lambda name: by_name[name].title, width=240)
    with st.popover("Settings", icon=":material/tune:"):
        return name, settings_form(by_name[name].settings, f"{kind}-{name}", without=without, columns=3)


def start_training(cohort: str, outcome: str, model: str | None = None, settings: Mapping[str, Any] = {}) -> None:
    estimator = Estimator.of("outcome", model, settings)
    arguments = {"cohort": cohort, "outcome": outcome, "model": estimator.name, "settings": asdict(estimator.settings)}
    new_job().submit(f"Train {cohort} on {outcome}", "train", **arguments)


def _why_untrainable(cohort: Cohort, info: OutcomeInfo) -> str | None:
    try:
        cohort.outcome(info, pd.Index(cohort.samples["patient_id"].unique()))[1].check_trainable()
    except InputError as error:
        return f"For '{info.name}': {error}"
    return None


def has_cells_and_outcome(cohort: Cohort, work: str) -> bool:
    """Or else says which of them the work lacks."""
    if len(cohort.samples) and cohort.outcomes:
        return True
    lacking = "cells" if cohort.samples.empty else "outcome"
    st.caption(f"{work} needs cells and an outcome, and this cohort has no {lacking}.")
    if may_change() and len(cohort.samples):
        link("import", "Add an outcome", tab="More columns")
    return False


def offer_training(cohort: Cohort) -> None:
    """A button for each outcome that can be trained on, and the reason for each that cannot."""
    if not has_cells_and_outcome(cohort, "Training"):
        return
    reasons = {name: _why_untrainable(cohort, info) for name, info in cohort.outcomes.items()}
    for reason in filter(None, reasons.values()):
        st.caption(plain(reason))
    if not may_change():
        return
    with st.container(horizontal=True):
        for outcome in (name for name, reason in reasons.items() if reason is None):
            if st.button(plain(f"Train on {outcome}"), type="primary"):
                start_training(cohort.name, outcome)
                turn_to(cohort.name)
                st.switch_page("pages/runs.py")


def evaluation_form(run: Run) -> None:
    clinical = [name for name in run.clinical if name not in run.meta["outcome"]["columns"]]
    with st.form(f"evaluate-{run.id}", border=False):
        named = [name for name in run.covariates if name in clinical]
        covariates = st.multiselect(
            "Covariates", clinical, named, help="Columns known at diagnosis, which the model should add to."
        )
        settings = settings_form(
            EvaluateSettings, f"evaluate-{run.id}", without=("covariates", "seeds", "ablations"), columns=1
        )
        if st.form_submit_button("Evaluate", type="primary"):
            start_on_run("Evaluate", "evaluate", run, settings=settings | {"covariates": covariates})
