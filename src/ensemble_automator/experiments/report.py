"""Renders report.html: one page with no script and no outside resource."""

import time

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ensemble_automator.experiments.figures import MOST_CLASSES
from ensemble_automator.experiments.findings import SCORE_NAMES, cautions, findings, level, percent
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.reasons import LOG_ODDS_LIMIT, amount


def render_report(results: Results, figures: dict[str, str]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"percent": percent, "amount": amount, "level": level, "count": "{:,}".format}
    picks, equations = (found.picks, found.explanation.equations) if (found := results.explained) else ([], [])
    return templates.get_template(f"{results.data.target.task}.html").render(
        config=results.config,
        data=results.data,
        date=time.strftime("%Y-%m-%d"),
        findings=findings(results),
        cautions=cautions(results),
        figures={name: Markup(svg) for name, svg in figures.items()},  # matplotlib has escaped the text in them
        evaluation=results.evaluation,
        equations=list(zip(picks, equations, strict=True)),
        domains={name: domain for equation in equations for name, domain in equation.domains.items()},
        leaderboard=results.standings and results.standings.leaderboard(),
        own_model=getattr(results.predictor.model, "source", None),
        certificate=results.certificate,
        drift=results.drift,
        method=results.predictor.trust.method,
        score_names=SCORE_NAMES,
        most_classes=MOST_CLASSES,
        log_odds_limit=LOG_ODDS_LIMIT,
    )
