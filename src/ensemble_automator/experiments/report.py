"""Renders report.html: one page with no script and no outside resource."""

import time
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ensemble_automator.data.schema import PLURALS
from ensemble_automator.experiments.accounts import STABLE, Account
from ensemble_automator.experiments.equation_figures import draw_equations
from ensemble_automator.experiments.figures import MOST_CLASSES
from ensemble_automator.experiments.finding import level, percent
from ensemble_automator.experiments.findings import SCORE_NAMES, cautions, findings
from ensemble_automator.experiments.gallery import gallery
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.notation import amount, number
from ensemble_automator.explain.reasons import LOG_ODDS_LIMIT
from ensemble_automator.platform.files import last_name

if TYPE_CHECKING:
    from ensemble_automator.experiments.column import Column


def render(template: str, figures: dict[str, str], accounts: list[Account], **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"percent": percent, "amount": amount, "number": number, "level": level}
    templates.filters |= {"count": "{:,}".format, "last_name": last_name}
    return templates.get_template(template).render(
        date=time.strftime("%Y-%m-%d"),
        figures={name: Markup(svg) for name, svg in figures.items()},  # matplotlib has escaped the text in them
        accounts=accounts,
        domains={name: domain for account in accounts for name, domain in account.equation.domains.items()},
        stable=STABLE,
        **values,
    )


def render_report(results: Results, figures: dict[str, str]) -> str:
    return render(
        f"{results.kind}.html",
        figures,
        results.explained.accounts if results.explained else [],
        config=results.config,
        data=results.data,
        findings=findings(results),
        cautions=cautions(results),
        evaluation=results.evaluation,
        score_name="Fidelity",
        leaderboard=results.standings and results.standings.leaderboard(),
        own_model=getattr(results.predictor.model, "source", None),
        certificate=results.certificate,
        drift=results.drift,
        results=results,
        gallery=gallery(results),
        plurals=PLURALS,
        outcome=results.outcome,
        others=results.others,
        units=results.units,
        episodes=results.outcome and {part: rows.ids["episode"].nunique() for part, rows in results.data.parts.items()},
        method=results.predictor.trust.method,
        score_names=SCORE_NAMES,
        most_classes=MOST_CLASSES,
        log_odds_limit=LOG_ODDS_LIMIT,
    )


def render_column(column: Column) -> str:
    figures = draw_equations(column.accounts, f"R² on {column.scored_on}")
    return render("column.html", figures, column.accounts, column=column, data=column.data, score_name="R²")
