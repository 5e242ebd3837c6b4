"""Write the report. It is drawn from the same copy that a pack would hold, so it can hold nothing more."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from stratascope.errors import InputError
from stratascope.figures.theme import CHART_CONFIG
from stratascope.report import screen_views, views
from stratascope.report.methods import methods_paragraph, screen_paragraph
from stratascope.results.findings import findings
from stratascope.results.screens import screen_findings
from stratascope.results.screens import title as screen_title
from stratascope.settings import ShareOptions
from stratascope.sharing.contents import write_contents
from stratascope.sharing.packs import build
from stratascope.store.cohort import Cohort
from stratascope.store.derived import Screen
from stratascope.store.files import new_file
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace


def _screens_to_show(cohort: Cohort, run: Run | None, outcomes: Sequence[str]) -> list[Screen]:
    """The newest screen of each outcome that is named, or else of the run's, or with no run of any."""
    newest = {screen.info.name: screen for screen in Screen.all_of(cohort)}
    named = [cohort.outcome_info(name).name for name in outcomes]
    wanted = named or ([run.info.name] if run and run.info else [] if run else list(newest))
    return [screen for name, screen in newest.items() if name in wanted]


def _run_views(run: Run, sample_ids: pd.Series) -> dict[str, Iterable[views.Exhibit]]:
    return {
        "Map": views.map_view(run),
        "Survival": views.survival_view(run),
        "Markers": views.markers_view(run),
        "Calibration": views.calibration_view(run),
        "Tissue": views.tissue_view(run, sample_ids),
    }


def write_report(cohort: Cohort, source: Run | None, target: str | Path, options: ShareOptions) -> list[str]:
    """Of the cohort's screens, and of a run if there is one."""
    name, screens = cohort.name, _screens_to_show(cohort, source, options.outcomes)
    if not (source or screens):
        raise InputError(f"There is nothing to report: '{name}' has no such screen, and no run. Screen or train first.")
    of_run, of_screens = views.samples_to_show(source) if source else [], screen_views.samples_to_show(screens)
    with new_file(target, ".html", ".htm") as draft:
        runs, shown = [source] if source else [], of_screens.union(of_run)
        contents = write_contents(cohort, runs, screens, replace(options, outcomes=()), draft.parent, shown)
        copy = Workspace(draft.parent / "workspace")
        build(
            contents.parts, lambda member: (draft.parent / member).open("rb"), copy, copy.new_cohort_path(name), Cohort
        )
        run, screens = copy.run(name) if source else None, Screen.all_of(copy.cohort(name))
        sent_ids = cohort.samples["sample_id"].map(contents.sample_names)
        offered = {
            "Findings": screen_views.findings_view(screens, sent_ids[of_screens]),
            "Screen": screen_views.screen_view(screens),
            "Niches": screen_views.niches_view(screens),
        }
        sections: dict[str, Iterable[views.Exhibit]] = {
            title: held for title, view in offered.items() if (held := list(view))
        }
        sections |= _run_views(run, sent_ids[of_run]) if run else {}
        exhibits = {
            title: [vars(one) | {"figures": [json.loads(figure.to_json()) for figure in one.figures]} for one in view]
            for title, view in sections.items()
        }
        template = Environment(loader=PackageLoader("stratascope.report", "."), autoescape=True).get_template(
            "report.html"
        )
        html = template.render(
            title=f"{name}: {run.title}" if run else name,
            findings={f"The screen of {screen_title(screen)}": screen_findings(screen) for screen in screens}
            | ({"The model": findings(run)} if run else {}),
            pseudonymous=not options.keep_ids,
            exhibits=exhibits,
            methods=[*map(screen_paragraph, screens), *([methods_paragraph(run)] if run else [])],
            config=CHART_CONFIG | {"responsive": True},
            plotly=get_plotlyjs(),
        )
        draft.write_text(html, "utf-8")
    return contents.notes
