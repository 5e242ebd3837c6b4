"""Regression for reading: hazard ratios and whether they hold over time, or odds ratios for two classes."""

import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError
from natsort import natsorted
from scipy import sparse
from scipy.stats import chi2

from stratascope.data.outcomes import Classes, Outcome, Survival
from stratascope.data.withheld import Withheld
from stratascope.stats.risk_sets import RiskSets, fine_gray
from stratascope.stats.significance import SMALLEST_GROUP, TOO_FEW, Inflation
from stratascope.stats.survival import Z_95, kaplan_meier

_COLUMNS = ["term", "level", "patients", "events", "hazard_ratio", "ci_low", "ci_high", "p", "proportional_p", "note"]
_LARGEST_ERROR = 20  # in standard deviations of the column: beyond it the estimate has run off to infinity


def _levels(values: pd.Series) -> list[str]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return list(values.cat.remove_unused_categories().cat.categories)
    return natsorted(values.unique())


def proportional_hazards_p(design: np.ndarray, outcome: Survival, weights: np.ndarray) -> np.ndarray:
    """For each column, the score test for an effect that drifts with 1 - KM(t), as in R's `cox.zph`."""
    design = design - design.mean(axis=0)
    hazard, width = np.exp(design @ weights), design.shape[1]
    curve = kaplan_meier(outcome)
    drift = 1 - curve["survival"].shift(fill_value=1)
    drift -= np.average(drift, weights=curve["events"])
    rank, event_rank, tied_share = outcome.ties
    g = drift.to_numpy()[curve["time"].searchsorted(np.sort(outcome.time[outcome.event]))]

    def over_risk_sets(values: np.ndarray) -> np.ndarray:
        """For each event, the hazard-weighted sum of the rows of those at risk, with Efron's ties."""
        by_time = sparse.csr_array((hazard, (rank, np.arange(len(rank)))))
        at_risk, failing = (
            np.cumsum((by_time @ values)[::-1], axis=0)[::-1],
            by_time @ (values * outcome.event[:, None]),
        )
        return at_risk[event_rank] - tied_share[:, None] * failing[event_rank]

    total = over_risk_sets(np.ones((len(design), 1)))
    mean = over_risk_sets(design) / total
    gradient = g @ (design[outcome.event][np.argsort(outcome.time[outcome.event])] - mean)
    moments = np.empty((3, width, width))
    for column in range(width):
        covariance = over_risk_sets(design * design[:, [column]]) / total - mean * mean[:, [column]]
        moments[:, column] = np.vander(g, 3, increasing=True).T @ covariance
    information = np.block([[moments[0], moments[1]], [moments[1], moments[2]]])
    kept = ([*range(width), width + column] for column in range(width))
    inverse = [np.linalg.pinv(information[np.ix_(rows, rows)])[-1, -1] for rows in kept]
    return chi2.sf(gradient**2 * inverse, 1)


def _cox(design: pd.DataFrame, outcome: Survival, sets: RiskSets) -> tuple[np.ndarray, ...]:
    """Proportional hazards are tested only in the plain model."""
    untested = np.full(design.shape[1], np.nan)
    if sets.competing is not None:
        return *fine_gray(design.to_numpy(), outcome, sets), untested
    given = {name: own for name, own in (("strata", sets.stratum), ("entry_col", sets.entry)) if own is not None}
    table = design.rename(columns=str).assign(time=outcome.time, event=outcome.event, **given)
    precise = {"precision": 1e-9, "r_precision": 1e-12}
    fit = CoxPHFitter().fit(table, "time", "event", fit_options=precise, **{name: name for name in given})
    weights = fit.params_.to_numpy()
    proportional_p = untested if given else proportional_hazards_p(design.to_numpy(), outcome, weights)
    return weights, fit.standard_errors_.to_numpy(), proportional_p


def _logistic(design: pd.DataFrame, outcome: Classes) -> tuple[np.ndarray, ...]:
    from statsmodels.discrete.discrete_model import Logit  # slow to import, and seldom needed

    fit = Logit(outcome.label, np.c_[design, np.ones(len(design))]).fit(disp=False, warn_convergence=False)
    return fit.params[:-1], fit.bse[:-1], np.full(design.shape[1], np.nan)


def _fit(design: pd.DataFrame, outcome: Outcome, sets: RiskSets) -> pd.DataFrame:
    """coefficient, error and proportional_p, for the columns that can be estimated."""
    independent: list[int | str] = []
    centred = design - (design.mean() if sets.stratum is None else design.groupby(sets.stratum).transform("mean"))
    for column in design:
        if np.linalg.matrix_rank(centred[[*independent, column]]) > len(independent):
            independent.append(column)
    design, nothing = design[independent], pd.DataFrame(columns=["coefficient", "error", "proportional_p"])
    if not independent or not outcome.strata.any():
        return nothing
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what the libraries warn of shows as a huge error, which is caught below
        try:
            estimates = _cox(design, outcome, sets) if isinstance(outcome, Survival) else _logistic(design, outcome)
        except ConvergenceError, np.linalg.LinAlgError:
            return nothing
    fitted = pd.DataFrame(dict(zip(nothing, estimates, strict=True)), index=independent)
    return fitted[fitted["error"] * design.std() < _LARGEST_ERROR]


def hazard_ratios(
    terms: pd.DataFrame,
    outcome: Outcome,
    inflation: Inflation,
    batch: np.ndarray | None = None,
    sets: RiskSets | None = None,
) -> pd.DataFrame:
    """One Cox model of all the terms, on patients who have them all. `inflation` applies to the first term.

    A number's ratio is per unit; a group's is against the first group with events. A group without events has no
    ratio, and the others are fitted without it, which is the limit that the likelihood tends to. For two classes
    the model is logistic, an event is the positive class, and the ratios are of odds. Batches are terms too,
    but get no rows. Given competing events in `sets`, the model is Fine and Gray's.
    """
    complete = terms.notna().all(axis=1).to_numpy()
    terms, outcome, sets = terms[complete], outcome[complete], (sets or RiskSets())[complete]
    rows: list[tuple[object, ...]] = []
    columns, fitted_on = {}, np.ones(len(terms), bool)
    for term, values in terms.items():
        if pd.api.types.is_numeric_dtype(values):
            columns[len(rows)] = values.to_numpy(float)
            rows.append((term, "per unit", len(values), outcome.strata.sum(), None))
            continue
        has_reference = False
        for level in _levels(values):
            inside = (values == level).to_numpy(bool)
            events = outcome.strata[inside].sum()
            if not events:
                fitted_on &= ~inside
            elif has_reference:
                columns[len(rows)] = inside.astype(float)
            note = "no events" if not events else None if has_reference else "reference"
            rows.append((term, level, inside.sum(), events, note))
            has_reference |= events > 0
    table = pd.DataFrame(rows, columns=["term", "level", "patients", "events", "note"]).astype({"note": object})
    design = pd.DataFrame(columns, index=range(len(terms)))
    if batch is not None:
        batch = batch[complete]
        fitted_on &= np.isin(batch, batch[outcome.strata > 0])
        # They come first, so that a term which only repeats them is the one that cannot be estimated.
        design = pd.get_dummies(batch, dtype=float).add_prefix("batch ").join(design)
    fit = _fit(design[fitted_on], outcome[fitted_on], sets[fitted_on]).reindex(table.index).astype(float)
    first = table["term"] == terms.columns[0]
    error = fit["error"] * np.sqrt(np.where(first, np.nan if isinstance(inflation, Withheld) else inflation, 1))
    table = table.assign(
        hazard_ratio=np.exp(fit["coefficient"]).mask(table["note"] == "reference", 1),
        ci_low=np.exp(fit["coefficient"] - Z_95 * error),
        ci_high=np.exp(fit["coefficient"] + Z_95 * error),
        p=chi2.sf((fit["coefficient"] / error) ** 2, 1),
        proportional_p=fit["proportional_p"],
    )
    table.loc[table["hazard_ratio"].isna() & table["note"].isna(), "note"] = "cannot be estimated"
    reference_size = table["patients"].where(table["note"] == "reference").groupby(table["term"]).transform("max")
    small = np.fmin(table["patients"], reference_size) < SMALLEST_GROUP
    table.loc[small & table["note"].isna(), ["p", "note"]] = np.nan, f"no p-value: {TOO_FEW}"
    if isinstance(inflation, Withheld):
        table.loc[first, ["hazard_ratio", "proportional_p", "note"]] = np.nan, np.nan, inflation.reason
    return table[_COLUMNS]
