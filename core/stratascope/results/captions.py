"""What a figure says of itself, inside it and in a paper's caption."""

import pandas as pd

from stratascope.stats.significance import Test, p_text

_MAX_RATIOS = 4


def survival_notes(test: Test | None, ratios: pd.DataFrame | None = None) -> list[str]:
    """The lines inside a Kaplan-Meier plot. `ratios` are the groups' `hazard_ratios`, and too many are left out."""
    notes = [] if test is None or test.withheld else [f"Log-rank {p_text(test.p)}"]
    if ratios is not None and len(known := ratios.dropna(subset="ci_low")) <= _MAX_RATIOS:
        reference = ratios.loc[ratios["note"] == "reference", "level"]
        notes += [
            f"Hazard ratio {row.hazard_ratio:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f}), "
            f"{row.level} against {reference.iat[0]}"
            for row in known.itertuples()
        ]
    return notes


def survival_caption(outcome: str, grouping: str, tested: str) -> str:
    return (
        f"Kaplan-Meier estimates of {outcome} by {grouping}, with 95% log-log bands. Marks are censored patients. "
        f"Any hazard ratio is from a Cox model, with its 95% interval. {tested}"
    )
