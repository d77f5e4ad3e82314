"""report.html: one self-contained page, with no script, for one run or several."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from airfed.server.report import charts, sections

if TYPE_CHECKING:
    from jinja2 import Template

REFRESH_S = 3


def render_report(runs: sections.Runs) -> str:
    notable, others = sections.scenario_rows(runs)
    live = len(runs) == 1 and runs[0].summary["status"] == "running"
    return _template().render(
        runs=runs,
        refresh_s=REFRESH_S if live else None,
        warnings=list(sections.warnings(runs)),
        score=sections.score_label(runs),
        baselines=sections.baseline_rows(runs),
        groups={
            "Learning": list(sections.learning_curves(runs)),
            "Users and radio": [*sections.user_charts(runs), *sections.radio_charts(runs)],
        },
        facts=sections.summary_rows(runs, costs=False),
        costs=sections.summary_rows(runs, costs=True),
        notable=notable,
        others=others,
        frame=charts,
    )


@cache
def _template() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
