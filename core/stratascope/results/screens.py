"""What a screen found, in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratascope.errors import counted, listed
from stratascope.results.measured import value_text
from stratascope.stats.significance import LEVEL, p_text
from stratascope.store.derived import Screen


@dataclass(frozen=True)
class Finding:
    """A leading measurement, with those that nearly repeat it."""

    measurement: str
    sentence: str
    evidence: str
    is_firm: bool  # it survives the search through all measurements
    near_copies: list[str]


def has_finding(screen: Screen) -> bool:
    return bool(screen.tests.at["all", "p"] < LEVEL)


def ratio_name(screen: Screen) -> str:
    return "odds ratio" if screen.info.classes else "hazard ratio"


def adjustment(screen: Screen) -> str:
    """The covariates by name. A pack counts those that it left behind."""
    unsent = screen.meta.get("unsent_covariates", 0)
    return listed([*screen.meta["covariates"], *([f"{counted(unsent, 'column')} kept back"] if unsent else [])])


def title(screen: Screen) -> str:
    """What was asked."""
    info, adjusted = screen.info, adjustment(screen)
    classes = f" ({' or '.join(info.classes)})" if info.classes and len(info.classes) <= 3 else ""
    return f"{info.name}{classes}" + (f", allowing for {adjusted}" if adjusted else "")


def verdict(screen: Screen) -> str:
    """One sentence."""
    overall, arrangement = screen.tests.loc[["all", "arrangement"], "p"]
    test = p_text(overall) + (" within batches" if screen.meta["design"]["within_batches"] else "")
    subject = f"the outcome '{screen.info.name}'"
    subject += f", after allowing for {adjusted}" if (adjusted := adjustment(screen)) else ""
    if not has_finding(screen):
        return f"No evidence that the tissue goes with {subject} ({test})."
    found = f"The tissue goes with {subject} ({test})"
    if pd.isna(arrangement):
        return f"{found}."
    if arrangement < LEVEL:
        return f"{found}, and where the cells lie says more than which cells are there ({p_text(arrangement)})."
    return f"{found}, with no evidence that where the cells lie adds to which cells are there ({p_text(arrangement)})."


def details(screen: Screen) -> list[str]:
    """What was tested, what could have been found, and how often the cohort was asked."""
    design, tests = screen.meta["design"], screen.tests
    lines = [
        f"{counted(tests.at['all', 'measurements'], 'measurement')} of {design['patients']:,} patients were tested "
        f"together, by {design['permutations']:,} permutations of the patients."
    ]
    if design["incomplete"]:
        lines.append(f"That leaves out {counted(design['incomplete'], 'patient')} who lack a column to allow for.")
    if not has_finding(screen):
        lines.append(
            f"Four times in five, this cohort would show a measurement whose {ratio_name(screen)} for one SD is about "
            f"{np.exp(design['detectable']):,.1f} or more. Smaller effects may be there."
        )
    elif screen.results["p_adjusted"].min() >= LEVEL:
        lines.append("The evidence is spread over many measurements, and no single one survives the search.")
    if isinstance(reason := tests.at["arrangement", "note"], str):
        lines.append(f"Arrangement was not tested: {reason}.")
    if (count := Screen.count(screen.cohort)) > 1:
        lines.append(
            f"This cohort has had {count:,} screens. Each p allows for its own screen alone, so report them all."
        )
    else:
        lines.append("This cohort has had 1 screen.")
    return lines


def _sentence(screen: Screen, values: pd.Series, row: pd.Series) -> str:
    name, side = str(values.name), "higher" if row["effect"] > 0 else "lower"
    if not (classes := screen.info.classes):
        return f"{name}: where it is {side}, the risk in '{screen.info.name}' is higher."
    is_in = screen.cohort.outcome(screen.info, values.index)[1].label == classes.index(row["class"])  # type: ignore[union-attr]
    own, rest = (value_text(screen.measurements, name, values[rows].mean()) for rows in (is_in, ~is_in))
    others = f"'{classes[0]}'" if len(classes) == 2 else "the other classes"
    return (
        f"{name} is {side} where {screen.info.name} is '{row['class']}': on average {own}, against {rest} for {others}."
    )


def leading_findings(screen: Screen) -> list[Finding]:
    """The strongest first."""
    groups = screen.results.dropna(subset="finding").groupby("finding")
    values, found = screen.values(groups.head(1).index), []
    for _, rows in groups:
        name, row = rows.index[0], rows.iloc[0]
        ratio, low, high = (
            f"{own:,.0f}" if own >= 100 else f"{own:.3g}"
            for own in np.exp(row[["effect", "ci_low", "ci_high"]].astype(float))
        )
        evidence = (
            f"{ratio_name(screen).capitalize()} {ratio} ({low} to {high}) for one SD, among {row['patients']:,} "
            f"patients. Allowing for the search, {p_text(row['p_adjusted'])}; FDR {row['q']:.2g}."
        )
        is_firm = has_finding(screen) and row["p_adjusted"] < LEVEL
        found.append(Finding(name, _sentence(screen, values[name], row), evidence, is_firm, list(rows.index[1:])))
    return found


def screen_findings(screen: Screen) -> list[str]:
    """The verdict, the leading findings if there is any signal, and then details, warnings and notes."""
    lines = [verdict(screen)]
    for finding in leading_findings(screen) if has_finding(screen) else ():
        alike = (
            f" It stands for {counted(len(finding.near_copies), 'similar measurement')} too."
            if finding.near_copies
            else ""
        )
        lines.append(f"{'Finding' if finding.is_firm else 'Lead'}: {finding.sentence} {finding.evidence}{alike}")
    warnings = [f"Warning: {caution}" for caution in screen.cautions]
    return [*lines, *details(screen), *warnings, *screen.measurements.meta["remarks"]]
