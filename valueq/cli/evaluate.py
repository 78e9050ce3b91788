"""`valueq eval`"""

import functools
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from valueq.cli.arguments import data_section, path, settings, settings_parser
from valueq.errors import UsageError
from valueq.run.summary import estimate, number

if TYPE_CHECKING:
    from valueq.monitor.evaluation import Score

HELP = """\
Usage: valueq eval RUN [key=value ...]

Scores a run's greedy policy on fresh episodes, with a 95% interval for the mean.

  episodes=100 seed=0       how many episodes, and which
  which=best                the best-evaluated policy, in place of the final one
  against=A,B               compare on the same episodes: random, a run, or my_module:rule
  +env.kwargs.X=Y           other conditions; also env=ID, env.max_episode_steps, env.wrappers
  out=FILE.csv              a row for each episode, with its info figures
  video=FILE.gif            film the first episode; also .mp4, and needs the video extra
  data=FILE                 play nothing, and estimate the value from a log; takes data.KEY=VALUE

It imports the environment and the wrappers that the folder's config names. A policy with code of
its own, such as your network class, also needs trust=true.
"""
_KEYS = ("episodes", "seed", "which", "against", "out", "video", "trust", "data")


def main(arguments: list[str]) -> None:
    options = settings_parser("eval", "run").parse_args(arguments)
    data, lines = data_section(options.settings)
    if data:
        from valueq.run.applying import estimate_run

        given = settings(lines, "which", "trust")
        figures = estimate_run(
            options.run, data, given.get("which", "final"), given.get("trust", False)
        )
        print("\n".join(estimate(figures)))
    else:
        _play(options.run, lines)


def _play(run: Path, lines: list[str]) -> None:
    from valueq.config.changes import is_change
    from valueq.run.filming import recording
    from valueq.run.scoring import Arena, contestant, open_policy
    from valueq.storage import write_csv

    given = settings([line for line in lines if not is_change(line)], *_KEYS)
    out, video = (path(given, key) if key in given else None for key in ("out", "video"))
    if out and (out.suffix.lower() != ".csv" or not out.parent.is_dir()):
        raise UsageError(f"out must be a .csv in a folder that exists, not {out}.")
    trust, episodes = given.get("trust", False), given.get("episodes", 100)
    arena = Arena.of(run, [*filter(is_change, lines)], seed=given.get("seed", 0))
    policy = open_policy(run, given.get("which", "final"), trust)
    others = {name: contestant(name, trust) for name in _names(given.get("against", ""))}
    filmed = replace(arena, render={"render_mode": "rgb_array"}) if video else arena
    score = filmed.score(policy, episodes, functools.partial(recording, video) if video else None)
    _describe(score)
    scores = {name: arena.score(other, episodes) for name, other in others.items()}
    for name, theirs in scores.items():
        print(f"Against {name}, whose return is {number(theirs.mean)}: {_verdict(score - theirs)}")
    if keys := dict.fromkeys(key for row in score.info for key in row):
        _tabulate(list(keys), {"this run": score, **scores})
    if out:
        write_csv(out, _rows(score, scores))
    for written in filter(None, (out, video)):
        print(f"{'Wrote' if written is out else 'Recorded'} {written}")


def _names(text: str) -> list[str]:
    """Splits at commas, but for those within the name of a sweep's folder."""
    names, parts = [], [part for part in text.strip("[]").split(",") if part]
    while parts:
        joined = (",".join(parts[:count]) for count in range(len(parts), 1, -1))
        names.append(next((name for name in joined if Path(name).exists()), parts[0]))
        del parts[: names[-1].count(",") + 1]
    return [name.strip() for name in names]


def _describe(score: Score) -> None:
    summary = score.summary()
    spread = f"{number(score.mean)} +/- {number(summary['std'])}"
    print(f"return {spread} over {summary['episodes']} episodes{_interval(score)}")
    if "wrapped_mean" in summary:
        print(f"Through the wrappers, the return is {number(summary['wrapped_mean'])}.")
    if score.cut:
        print(score.cut_note())


def _interval(score: Score) -> str:
    low, high = score.interval
    return f", 95% interval {number(low)} to {number(high)}" if math.isfinite(low) else ""


def _verdict(gain: Score) -> str:
    low, high = gain.interval
    words = "better by" if low > 0 else "worse, at" if high < 0 else "no difference is shown, at"
    return f"{words} {number(gain.mean)}{_interval(gain)}"


def _tabulate(keys: list[str], scores: dict[str, Score]) -> None:
    from valueq.cli.display import table

    def cells(score: Score, key: str) -> list[str]:
        given = [row[key] for row in score.info if key in row]
        total = sum(each.total for each in given) / len(score.info)
        return [number(fmean(each.mean for each in given)) if given else "", number(total)]

    rows = [[f"{key}, {name}", *cells(each, key)] for key in keys for name, each in scores.items()]
    table(["info", "mean", "total per episode"], rows)


def _rows(score: Score, others: dict[str, Score]) -> list[dict[str, Any]]:
    rows = []
    for episode, figures in enumerate(score.info):
        own = {
            "episode": episode,
            "return": score.returns[episode],
            "length": score.lengths[episode],
        }
        own |= {f"return of {name}": each.returns[episode] for name, each in others.items()}
        for key, figure in figures.items():
            own[f"info/{key}" if key in own else key] = figure.mean
        for key, figure in figures.items():
            for name, value in ((f"{key}_total", figure.total), (f"{key}_last", figure.last)):
                own[f"{name} (derived)" if name in own else name] = value
        rows.append(own)
    return rows
