"""The views of a screen, each as a few exhibits to choose among."""

from collections.abc import Iterator, Sequence

import pandas as pd

from stratascope.figures.markers import heatmap
from stratascope.figures.screens import finding_figure, lit_sample, screen_forest, screen_volcano
from stratascope.report.views import Exhibit
from stratascope.results.measured import niche_make_up, ranked_samples
from stratascope.results.screens import Finding, has_finding, leading_findings, title
from stratascope.store.derived import Screen

_FIGURE_PIXELS = 360


def _findings(screen: Screen) -> list[Finding]:
    return leading_findings(screen) if has_finding(screen) else []


def _ends(screen: Screen, measurement: str, samples: pd.DataFrame) -> list[pd.Series]:
    """The highest and the lowest of these samples, among the patients who were compared."""
    own = samples[samples["patient_id"].isin(screen.table("screened")["patient_id"])]
    return [ranked_samples(screen.measurements, measurement, own, highest=end).iloc[0] for end in (True, False)]


def samples_to_show(screens: Sequence[Screen]) -> pd.Index:
    ends = [_ends(screen, one.measurement, screen.cohort.samples) for screen in screens for one in _findings(screen)]
    return pd.Index([sample.name for pair in ends for sample in pair], dtype=int).unique()


def findings_view(screens: Sequence[Screen], sample_ids: pd.Series) -> Iterator[Exhibit]:
    """Only the samples of these ids have their cells."""
    for screen in screens:
        measurements, samples = screen.measurements, screen.cohort.samples
        for finding in _findings(screen):
            name = finding.measurement
            ends = _ends(screen, name, samples[samples["sample_id"].isin(sample_ids)])
            figure = finding_figure(screen, screen.values([name])[name]).update_layout(height=_FIGURE_PIXELS)
            caption = (
                f"{finding.sentence} {finding.evidence} {measurements.catalogue.at[name, 'definition']} Below are the "
                "highest and the lowest sample, with the cells in question lit up."
            )
            yield Exhibit(
                f"{title(screen)}: {name}", caption, [figure, *(lit_sample(measurements, name, one) for one in ends)]
            )


def screen_view(screens: Sequence[Screen]) -> Iterator[Exhibit]:
    for screen in screens:
        caption = "The leading measurements, and then all. Effects that were picked from many overstate."
        yield Exhibit(title(screen), caption, [screen_forest(screen), screen_volcano(screen)])


def niches_view(screens: Sequence[Screen]) -> Iterator[Exhibit]:
    for screen in screens[-1:]:
        if screen.measurements.niche_names:
            figure = heatmap(niche_make_up(screen.measurements), "Share", is_signed=False)
            yield Exhibit("", "The share of each type among the cells around each niche's cells.", [figure])
