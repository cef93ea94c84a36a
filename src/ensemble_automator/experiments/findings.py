"""A run's results in plain words. The terminal summary and the report both show these."""

import math

from ensemble_automator.conformal import Certificate, rows_needed
from ensemble_automator.errors import listing
from ensemble_automator.experiments.agents.findings import about_agreement, about_expert, about_stakes, cautions_about
from ensemble_automator.experiments.choice import calibration_units
from ensemble_automator.experiments.drift import FALSE_ALARMS, Drift
from ensemble_automator.experiments.explanation import Explained
from ensemble_automator.experiments.finding import Finding, level, percent
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.notation import amount
from ensemble_automator.explain.reasons import GOOD_FIDELITY

SCORE_NAMES = {
    "lac": "model probability (LAC)",
    "margin": "probability margin",
    "aps": "APS",
    "raps": "RAPS",
    "saps": "SAPS",
    "centroid": "nearest centroid",
}
FEW_TEST_ROWS = 200


def _about_classes(results: Results) -> list[Finding]:
    m, by = results.metrics, results.predictor.trust.method["confidence_score"]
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
            "accuracy on the half of the rows with most confidence"
            + (f"; {percent(m['accuracy_confident_half_centroid'])} by nearest centroid" if by != "centroid" else ""),
            f"Each prediction comes with a confidence. On the half of the rows where it was highest, the "
            f"model was right {percent(m['accuracy_confident_half'])} of the time.",
        ),
        *_about_sets(results),
    ]


def _about_agent(results: Results) -> list[Finding]:
    outcome = results.outcome
    assert outcome
    agreement = about_agreement(results.metrics, outcome)
    return [about_expert(outcome), *agreement, *_about_sets(results), *about_stakes(outcome)]


def _about_sets(results: Results) -> list[Finding]:
    m, asked = results.metrics, level(results.config.coverage)
    worst = results.evaluation.classes.sort_values("coverage").to_dict("records")[0]
    scope = "for each class" if results.predictor.trust.method["by_class"] else "over all rows"
    return [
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
    bins = results.evaluation.bins
    error, baseline, width = (amount(m[name], 3) for name in ("mae", "mae_baseline", "interval_width"))
    narrowest, widest = amount(bins["low"].min(), 3), amount(bins["high"].max(), 3)
    spread = f"from {narrowest} for the easiest row to {widest} for the hardest"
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
            width,
            f"on average; {spread}" if narrowest != widest else "for every row",
            f"A range is {width} wide on average"
            + (f", and follows how hard the row is to predict: {spread}." if narrowest != widest else "."),
        ),
    ]


def _about_certificate(results: Results, certificate: Certificate) -> Finding:
    m, asked, sure = results.metrics, level(certificate.accuracy), level(1 - certificate.delta)
    if certificate.certified:
        right = percent(m["accuracy_accepted"]) if "accuracy_accepted" in m else "none"
        return Finding(
            "Accepted",
            percent(m["accepted_share"]),
            f"of rows, certified {asked} accurate with {sure} confidence; {right} of them were right",
            f"Predictions marked as accepted are certified, with {sure} confidence, to be right at least {asked} of "
            f"the time. {percent(m['accepted_share'])} of the test rows were accepted; {right} of those were right.",
        )
    units = results.units
    reachable = math.floor(1000 * certificate.reachable) / 1000
    can = f"{percent(reachable)} can be, on about {certificate.share:.0%} of rows" if reachable else "nothing can be"
    if certificate.units_needed:
        needed = int(float(f"{certificate.units_needed * 1.05:.2g}"))
        remedy = f"It would take about {needed:,} calibration {units}, and there are {certificate.units:,}."
    else:
        remedy = f"Even the most confident {units} fell short of it, so more of them may not help."
    return Finding(
        "Accepted",
        "none",
        f"{asked} accuracy cannot be certified; {can}. {remedy}",
        f"An accuracy of {asked} cannot be certified with {sure} confidence; {can}. {remedy}",
    )


def _about_drift(results: Results, drift: Drift) -> list[Finding]:
    m, asked, odds = results.metrics, level(results.config.coverage), level(FALSE_ALARMS)
    promised = percent(math.floor(1000 * m["coverage_adaptive_promised"]) / 1000)
    if "set_size_adaptive" in m:
        cost = f"sets of {m['set_size_adaptive']:.2f} labels"
    else:
        cost = f"ranges {amount(m['interval_width_adaptive'], 3)} wide"
        cost += f", but unbounded for {percent(share)} of rows" if (share := m["unbounded_share_adaptive"]) else ""
    found = f"the model's errors change over the {drift.alarm_in} rows" if drift.alarm_in else ""
    return [
        Finding(
            "Drift",
            "found" if found else "none",
            f"{found}, so the fixed coverage is not guaranteed" if found else "found in the calibration and test rows",
            f"A test that raises a false alarm at most {odds} of the time found "
            + (
                f"that {found}. The coverage above is therefore not guaranteed."
                if found
                else "no change over time in the model's errors. That does not rule out a later one."
            ),
        ),
        Finding(
            "Online coverage",
            percent(m["coverage_adaptive"]),
            f"adapting to each true answer, with {cost}; at least {promised} whatever the drift",
            f"Adapting after each true answer held the truth for {percent(m['coverage_adaptive'])} of the test rows, "
            f"with {cost}. Whatever the drift, it guarantees {promised} over this many rows, and nearer {asked} "
            "over more.",
        ),
    ]


def _about_equation(results: Results, explained: Explained) -> list[Finding]:
    m, accounts, asked = results.metrics, explained.accounts, level(results.config.coverage)
    columns = [effect.column for effect in accounts[0].effects[:3]] if len(accounts) == 1 else []
    subject = "A short equation accounts" if len(accounts) == 1 else "Short equations, one for each class, account"
    bound = amount(m["equation_bound"], 2) + " in log-odds" * ("equation_accuracy" in m)
    if "equation_accuracy" in m:
        near = f"the same label on {percent(m['equation_agreement'])}"
        alone = percent(m["equation_accuracy"])
        brief, said = "accuracy of the equation itself", f"is right on {alone} of the test rows"
    else:
        near = f"a value within 5% of it on {percent(m['equation_within_5_percent_of_model'])}"
        alone, within = f"{m['equation_r2']:.3f}", f"within 5% on {percent(m['equation_within_5_percent'])} of rows"
        brief, said = (
            f"R² against the true values; {within}",
            f"has an R² of {alone} against the truth, and is {within}",
        )
    return [
        Finding(
            "Fidelity",
            f"{m['fidelity']:.2f}",
            f"R² of the equation against the model; {near} of rows",
            f"{subject} for {max(m['fidelity'], 0):.0%} of the variation in the model's output, with {near} "
            f"of the test rows. {'It is' if len(accounts) == 1 else 'They are'} built to stay within {bound} "
            f"of the model for {asked} of new rows, and did for {percent(m['equation_bound_coverage'])}."
            + (f" It leans most on {', '.join(columns)}." if columns else ""),
        ),
        Finding("Equation alone", alone, brief, f"Used in place of the model, the equation {said}."),
    ]


def findings(results: Results) -> list[Finding]:
    about = {"classification": _about_classes, "regression": _about_values, "agent": _about_agent}[results.kind]
    return [
        *about(results),
        *([_about_certificate(results, results.certificate)] if results.certificate else []),
        *(_about_drift(results, results.drift) if results.drift else []),
        *(_about_equation(results, results.explained) if results.explained else []),
    ]


def cautions(results: Results) -> list[str]:
    """What a reader must know before relying on the findings."""
    m, data, config = results.metrics, results.data, results.config
    said = [*data.audit, *(cautions_about(results.outcome) if results.outcome else [])]
    if m.get("accuracy", 1) <= m.get("accuracy_baseline", 0) or m.get("r2", 1) <= 0:
        said.append("On the test rows, the model did no better than always giving the same answer.")
    needed = rows_needed(config.coverage)
    counts = zip(data.named_target.classes, calibration_units(data), strict=True)
    if rare := [label for label, units in counts if units < needed]:
        said.append(
            f"Coverage is promised over all rows, not for each class: {listing(rare, 5)} had fewer than the {needed} "
            f"calibration {results.units} that a class needs."
        )
    if config.time:
        said.append(
            f"Coverage{' and certified accuracy hold' if config.accuracy else ' holds'} only while the future is like "
            "the calibration period. The online guarantee needs no such thing, but needs the true answers as they "
            "come: in Python, use the predictor's online()."
        )
    if data.is_own_model and len(data.test) >= 30 and (m.get("accuracy") == 1 or m.get("r2", 0) > 0.9999):
        said.append("The model made almost no error. If it was trained on these rows, nothing here is guaranteed.")
    if m["coverage_high"] < config.coverage:
        said.append(
            "Test coverage is clearly below what was asked: the test rows may differ from the calibration rows."
        )
    if len(data.test) < FEW_TEST_ROWS:
        said.append(
            f"With {len(data.test)} test rows the figures are rough: coverage could lie anywhere from "
            f"{m['coverage_low']:.0%} to {m['coverage_high']:.0%}."
        )
    if m.get("fidelity", 1) < GOOD_FIDELITY:
        said.append(
            "The equation follows the model only loosely. Take it, and each prediction's reason, as a rough guide."
        )
    if standings := results.standings:
        if all(any(standings.trials[number].stopped_at) for number in standings.weights):
            said.append("The time limit cut short every model in the ensemble. A longer --time-limit should do better.")
        if failed := [trial for trial in standings.trials.values() if trial.error]:
            said.append(f"{len(failed)} of the trials failed; leaderboard.csv says why.")
    return said
