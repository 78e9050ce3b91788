"""A run's result, and an estimate from a log, in plain words."""

from pathlib import Path
from typing import Any


def number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def summary(result: dict[str, Any]) -> list[str]:
    lines, score = [], result["eval"]
    unit = "updates" if "data" in result else "steps"
    work = f"{result['steps']:,} {unit} in {result['train_seconds']:.1f} s"
    if "data" in result:
        lines.append(f"{result['algo']} on {Path(result['data']['file']).name}: {work}")
        lines += estimate(result["estimate"])
    if score:
        lines += [
            f"{result['algo']} on {result['env']}: return {number(score['mean'])} "
            f"+/- {number(score['std'])} over {score['episodes']} episodes, after {work}",
            "That is the mean undiscounted return, +/- the standard deviation of one episode's.",
        ]
    if score and "wrapped_mean" in score:
        wrapped = number(score["wrapped_mean"])
        lines.append(f"In the rewards that the wrappers give, the return is {wrapped}.")
    if "policy_value" in (model := result.get("model", {})):
        best = f", of an optimal {model['optimal_value']:.6g}" if "optimal_value" in model else ""
        exact = f"{model['policy_value']:.6g}{best}"
        lines.append(f"Exact value of the greedy policy: {exact} (discounted by algo.gamma)")
    return lines + [f"Finding: {each}" for each in result.get("findings", ())]


def estimate(figures: dict[str, Any] | None) -> list[str]:
    if not figures:
        return ["No episodes were held out, so there is no estimate of the policy's value."]

    def line(name: str, each: dict[str, float]) -> str:
        interval = (
            "low" in each and f"   95% interval {number(each['low'])} to {number(each['high'])}"
        )
        return f"  {name:<16}{number(each['mean']):>10}{interval or ''}"

    gain = figures["gain"]
    verdict = "No gain is shown: this log cannot tell that the policy beats its rule."
    if gain["low"] > 0:
        verdict = (
            "A gain over the logged rule is shown, if the log holds all that its rule went by."
        )
    elif gain["high"] < 0:
        verdict = "No gain is shown: the policy is worse than the logged rule."
    return [
        f"Discounted return (gamma {figures['gamma']:g}), from {figures['rows']:,} steps that the "
        f"policy never saw, by {figures['method']}:",
        line("the policy", figures),
        line("the logged rule", {"mean": figures["logged"]}),
        line("its gain", gain),
        verdict,
        f"The log covers {figures['covered']:.0%} of the policy's decisions. The policy takes the "
        f"logged action in {figures['agreement']:.0%} of the rows.",
    ]
