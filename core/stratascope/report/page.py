"""Write the report. It is drawn from the same copy that a pack would hold, so it can hold nothing more."""

import json
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from stratascope.figures.theme import CHART_CONFIG
from stratascope.report import views
from stratascope.report.methods import methods_paragraph
from stratascope.results.findings import findings
from stratascope.settings import ShareOptions
from stratascope.sharing.contents import write_contents
from stratascope.sharing.packs import build
from stratascope.store.cohort import Cohort
from stratascope.store.files import new_file
from stratascope.store.run import Run
from stratascope.store.workspace import Workspace


def write_report(source: Run, target: str | Path, options: ShareOptions) -> list[str]:
    name, shown = source.cohort.name, views.samples_to_show(source)
    with new_file(target, ".html", ".htm") as draft:
        contents = write_contents(source.cohort.latest(), [source], replace(options, outcomes=()), draft.parent, shown)
        copy = Workspace(draft.parent / "workspace")
        build(
            contents.parts, lambda member: (draft.parent / member).open("rb"), copy, copy.new_cohort_path(name), Cohort
        )
        run = copy.run(name)
        sections = {
            "Map": views.map_view(run),
            "Survival": views.survival_view(run),
            "Markers": views.markers_view(run),
            "Calibration": views.calibration_view(run),
            "Tissue": views.tissue_view(run, source.cohort.samples.loc[shown, "sample_id"].map(contents.sample_names)),
        }
        exhibits = {
            title: [vars(one) | {"figures": [json.loads(figure.to_json()) for figure in one.figures]} for one in view]
            for title, view in sections.items()
        }
        template = Environment(loader=PackageLoader("stratascope.report", "."), autoescape=True).get_template(
            "report.html"
        )
        html = template.render(
            title=f"{name}: {run.title}",
            findings=findings(run),
            pseudonymous=not options.keep_ids,
            exhibits=exhibits,
            methods=methods_paragraph(run),
            config=CHART_CONFIG | {"responsive": True},
            plotly=get_plotlyjs(),
        )
        draft.write_text(html, "utf-8")
    return contents.notes
