"""`valueq train -m`: every combination of the values, each a run in a folder of its own."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from valueq.cli import display, overrides
from valueq.cli.composing import Composer, Job
from valueq.cli.pool import Outcome, run_all
from valueq.errors import RunError, UsageError


def main(composer: Composer, lines: Sequence[str], workers: int | None) -> None:
    folder, jobs, outcomes = _plan(composer, lines)
    for name, outcome in outcomes.items():
        print(f"{name}  {outcome}")
    for name, outcome in run_all(jobs, workers):
        outcomes[name] = outcome
        print(f"{name}  {outcome}", flush=True)
    if folder and folder.exists():
        display.where(folder)
    _raise_for_failures(outcomes)


def _plan(
    composer: Composer, lines: Sequence[str]
) -> tuple[Path | None, dict[str, Job], dict[str, Outcome]]:
    """The sweep's folder, its jobs by name, and the refusal of each job that does not compose."""
    folder, jobs, refused = None, {}, {}
    taken: Counter[str] = Counter()
    rows = overrides.combinations(overrides.parse(lines, composer.loader))
    for number, (job_lines, varied) in enumerate(rows):
        try:
            composed, config = composer.compose(job_lines)
            folder = folder or composer.folder(composed, "sweep", "sweep")
            name = composer.subfolder(composed, number, varied)
        except UsageError as error:
            refused[" ".join(varied) or str(number)] = Outcome("refused", str(error))
            continue
        taken[name.lower()] += 1
        if taken[name.lower()] > 1:
            name += f"_{number}"
        jobs[name] = Job(config, folder / name)
    return folder, jobs, refused


def _raise_for_failures(outcomes: dict[str, Outcome]) -> None:
    unfinished = {name: outcome for name, outcome in outcomes.items() if not outcome.result}
    if not unfinished:
        return
    lines = "".join(f"\n  {name}: {outcome.message}" for name, outcome in unfinished.items())
    all_refused = all(outcome.status == "refused" for outcome in outcomes.values())
    error = UsageError if all_refused else RunError
    raise error(f"{len(unfinished)} of {len(outcomes)} runs did not finish:{lines}")
