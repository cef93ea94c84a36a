"""A run's results in plain words. The terminal summary and the report both show these."""

from dataclasses import dataclass

from ensemble_automator.conformal import rows_needed
from ensemble_automator.errors import listing
from ensemble_automator.experiments.choice import calibration_units
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.reasons import GOOD_FIDELITY, amount

SCORE_NAMES = {"lac": "model probability (LAC)", "centroid": "nearest centroid"}
FEW_TEST_ROWS = 200


@dataclass(frozen=True)
class Finding:
    label: str
    value: str
    brief: str  # what follows the value in the terminal
    sentence: str  # for the report


def percent(share: float) -> str:
    return f"{share:.1%}"


def level(coverage: float) -> str:
    return f"{100 * coverage:g}%"


def _about_classes(results: Results) -> list[Finding]:
    m, asked = results.metrics, level(results.config.coverage)
    worst = results.evaluation.classes.sort_values("coverage").to_dict("records")[0]
    scope = "for each class" if results.predictor.trust.method["by_class"] else "over all rows"
    return [
        Finding(
            "Accuracy",
            percent(m["accuracy"]),
            f"always guessing the commonest class gets {percent(m['accuracy_baseline'])}",
            f"The model was right on {percent(m['accuracy'])} of the test rows. Always guessing the commonest answer "
            f"would be right on {percent(m['accuracy_baseline'])}.",
        ),
        Finding(
            "Confident half",
            percent(m["accuracy_confident_half"]),
            "accuracy on the half of the rows with most confidence",
            f"Each prediction comes with a confidence. On the half of the rows where it was highest, the "
            f"model was right {percent(m['accuracy_confident_half'])} of the time.",
        ),
        Finding(
            "Coverage",
            percent(m["coverage"]),
            f"{asked} asked, {scope}; lowest is {worst['class']} at {percent(worst['coverage'])}",
            f"Each prediction also lists the answers that cannot be ruled out. These sets are built to hold the true "
            f"answer at least {asked} of the time, {scope}, and held it for {percent(m['coverage'])} of the test rows.",
        ),
        Finding(
            "Set size",
            f"{m['set_size']:.2f}",
            f"{percent(m['single_label_share'])} of rows get a single label",
            f"{percent(m['single_label_share'])} of the sets held a single answer"
            + (f", and {percent(m['accuracy_single_label'])} of those were right" if m["single_label_share"] else "")
            + "."
            + (" Rows with a longer set deserve a second look." if m["single_label_share"] < 1 else ""),
        ),
    ]


def _about_values(results: Results) -> list[Finding]:
    m, asked = results.metrics, level(results.config.coverage)
    error, baseline, half = (amount(value, 3) for value in (m["mae"], m["mae_baseline"], m["interval_width"] / 2))
    return [
        Finding(
            "R²",
            f"{m['r2']:.3f}",
            f"mean error {error}; always guessing the mean gets {baseline}",
            f"The model's predictions were off by {error} on average. Always guessing the mean would be off by "
            f"{baseline}. R² is the share of the variation that the model accounts for.",
        ),
        Finding(
            "Coverage",
            percent(m["coverage"]),
            f"{asked} asked",
            f"Each prediction comes with a range, built to hold the true value at least {asked} of the time. The "
            f"ranges held it for {percent(m['coverage'])} of the test rows.",
        ),
        Finding(
            "Interval width",
            amount(m["interval_width"], 3),
            f"the prediction ± {half}",
            f"A range runs from {half} below the prediction to {half} above it.",
        ),
    ]


def _about_equation(results: Results) -> Finding:
    m, equations = results.metrics, results.predictor.explanation.equations
    agreement = percent(m["equation_agreement"]) if "equation_agreement" in m else None
    columns = list(dict.fromkeys(term.factor.column for term in equations[0].terms))[:3]
    subject = "A short equation accounts" if len(equations) == 1 else "Short equations, one for each class, account"
    return Finding(
        "Fidelity",
        f"{m['fidelity']:.2f}",
        "R² of the equation against the model" + (f"; same label on {agreement} of rows" if agreement else ""),
        f"{subject} for {max(m['fidelity'], 0):.0%} of the variation in the model's output"
        + (f", with the same answer on {agreement} of the test rows." if agreement else ".")
        + (f" It leans most on {', '.join(columns)}." if columns and len(equations) == 1 else ""),
    )


def findings(results: Results) -> list[Finding]:
    about = {"classification": _about_classes, "regression": _about_values}[results.data.target.task]
    return [*about(results), _about_equation(results)]


def cautions(results: Results) -> list[str]:
    """What a reader must know before relying on the findings."""
    m, data, config = results.metrics, results.data, results.config
    said = []
    if m.get("accuracy", 1) <= m.get("accuracy_baseline", 0) or m.get("r2", 1) <= 0:
        said.append("On the test rows, the model did no better than always giving the same answer.")
    needed = rows_needed(config.coverage)
    if rare := [c for c, units in zip(data.target.classes, calibration_units(data), strict=True) if units < needed]:
        said.append(
            f"Coverage is promised over all rows, not for each class: {listing(rare, 5)} had fewer than the {needed} "
            f"calibration {'groups' if config.groups else 'rows'} that a class needs."
        )
    if config.time:
        said.append("Rows were split by time. Coverage holds only as long as the future is like the recent past.")
    if m["coverage_high"] < config.coverage:
        said.append(
            "Test coverage is clearly below what was asked: the test rows may differ from the calibration rows."
        )
    if len(data.test) < FEW_TEST_ROWS:
        said.append(
            f"With {len(data.test)} test rows the figures are rough: coverage could lie anywhere from "
            f"{m['coverage_low']:.0%} to {m['coverage_high']:.0%}."
        )
    if m["fidelity"] < GOOD_FIDELITY:
        said.append(
            "The equation follows the model only loosely. Take it, and each prediction's reason, as a rough guide."
        )
    if all(any(results.standings.trials[number].stopped_at) for number in results.standings.weights):
        said.append("The time limit cut short every model in the ensemble. A longer --time-limit should do better.")
    if failed := [trial for trial in results.standings.trials.values() if trial.error]:
        said.append(f"{len(failed)} of the trials failed; leaderboard.csv says why.")
    return said
