"""An agent's results in plain words."""

import math

from ensemble_automator.experiments.agents.outcome import Outcome
from ensemble_automator.experiments.finding import Finding, percent
from ensemble_automator.explain.notation import amount


def about_expert(outcome: Outcome) -> Finding:
    mean, count = amount(outcome.metrics["expert_return"], 3), len(outcome.expert_returns)
    training, best = outcome.training, outcome.training.best
    goal = "" if training.threshold is None else f" the threshold of {amount(training.threshold, 6)}"
    if outcome.own_expert:
        how = f"is {outcome.own_expert}"
    elif not training.converged:
        how = "did not converge"
    else:
        how = f"{f'passed{goal}' if goal else 'stopped improving'} after {best.expert.steps:,} steps"
    return Finding(
        "Expert's return",
        mean,
        f"mean of {count:,} fresh episodes; it {how}",
        f"The expert {how}. Its return averaged {mean} over {count:,} fresh episodes.",
    )


def about_agreement(m: dict[str, float], outcome: Outcome) -> list[Finding]:
    agreement, half, baseline = (percent(m[f"accuracy{of}"]) for of in ("", "_confident_half", "_baseline"))
    return [
        Finding(
            "Agreement",
            agreement,
            f"of states get the expert's action; always the commonest action gets {baseline}",
            f"The agent stopped at {outcome.steps:,} steps chose the expert's action in {agreement} of test states. "
            f"Always taking the commonest action would match in {baseline}.",
        ),
        Finding(
            "Confident half",
            half,
            "agreement on the half of the states with most confidence",
            f"Each action comes with a confidence. In the half of the states where it was highest, the agent agreed "
            f"with the expert {half} of the time.",
        ),
    ]


def about_stakes(outcome: Outcome) -> list[Finding]:
    m = outcome.metrics
    lost, guarded, alone = (amount(m[name], 3) for name in ("value_lost", "guarded_return", "agent_return"))
    if "value_lost_per_state" in m:
        brief = "by the expert's Q-values"
        every, half = (amount(m[f"value_lost_per_state{of}"], 2) for of in ("", "_confident_half"))
        more = f" That comes to {every} a state, and {half} in the confident half."
    else:
        brief, more = "measured in the agent's own episodes", ""
    share = percent(m["guarded_handed_over"])
    random = f"{amount(m['guarded_return_at_random'], 3)} handing over as many at random"
    return [
        Finding(
            "Value lost",
            lost,
            f"of return for each disagreement, {brief}",
            f"Where the two disagree, the agent's action costs {lost} of return on average, {brief}.{more}",
        ),
        Finding(
            "Guarded return",
            guarded,
            f"handing over {share} of steps by confidence; {random}; {alone} alone",
            f"Handing its least confident steps to the expert, {share} of them, the agent averaged {guarded}. It "
            f"averaged {random}, and {alone} alone.",
        ),
    ]


def cautions_about(outcome: Outcome) -> list[str]:
    training, said = outcome.training, []
    short = training.threshold is not None and outcome.metrics["expert_return"] < training.threshold
    if not (outcome.own_expert or training.converged):
        count = len(training.attempts)
        cause = (
            "training ran out of time or steps. Raise --time-limit or --steps"
            if training.is_cut_short
            else f"{f'all {count} attempts' if count > 1 else 'its one attempt'} stalled. Allow more --trials"
        )
        said.append(
            f"The expert did not converge: {cause}, or bring your own --expert. The figures compare the agent with the "
            "best network found, which may be poor."
        )
    elif short:
        said.append(f"On these episodes the expert fell short of the threshold, {amount(training.threshold or 0, 6)}.")
    agent, expert = outcome.guarded("agent"), outcome.guarded("expert")
    if agent["return"] - expert["return"] > 2 * math.hypot(agent["return_error"], expert["return_error"]):
        said.append("The agent alone did better than the expert, so agreeing with the expert may be no merit.")
    return [
        *said,
        "The guarantee covers only the states that the expert visits. An agent that drives reaches others, so the "
        "guarded policy's return is a measurement, not a promise.",
    ]
