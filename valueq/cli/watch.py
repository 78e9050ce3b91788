"""`valueq watch`"""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Literal

from valueq.cli.arguments import settings, settings_parser
from valueq.errors import UsageError

HELP = """\
Usage: valueq watch RUN [episodes=1] [seed=0] [which=final|best] [show=window|text] [trust=true]

Plays a run's policy in the environment's window. Where there is no window or no screen, it prints
each step instead. It takes the changes that `valueq eval` takes, such as +env.kwargs.X=Y.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("watch", "run").parse_args(arguments)

    from valueq.config.changes import is_change
    from valueq.run.scoring import Arena, open_policy
    from valueq.run.summary import number
    from valueq.run.watching import narrating, render_mode
    from valueq.settings import checked

    lines = [line for line in options.settings if not is_change(line)]
    given = settings(lines, "episodes", "seed", "which", "show", "trust")
    show = checked("show", given.get("show"), Literal["window", "text"] | None)
    arena = Arena.of(options.run, [*filter(is_change, options.settings)], seed=given.get("seed", 0))
    policy = open_policy(options.run, given.get("which", "final"), given.get("trust", False))
    with arena.opened() as env:
        mode = render_mode(env, show)
    drawn = replace(arena, render={"render_mode": mode} if mode else {})
    with nullcontext() if show == "window" else suppress(UsageError), drawn.opened():
        arena = drawn  # Otherwise its constructor takes no render_mode.
    score = arena.score(policy, given.get("episodes", 1), narrating)
    for episode, (total, length) in enumerate(zip(score.returns, score.lengths, strict=True), 1):
        print(f"Episode {episode}: return {number(total)} in {length:,} steps")
