"""`valueq list`"""

from valueq.cli.arguments import Parser
from valueq.config import catalog

HELP = """\
Usage: valueq list

Prints every algorithm and option, one line each, and the environments that have a tuned preset.
"""


def main(arguments: list[str]) -> None:
    from valueq.envs import BUILT_IN

    Parser("list").parse_args(arguments)
    for group in ("algo", *catalog.PART_GROUPS):
        print(f"{group}=")
        for name, path in catalog.options(group).items():
            print(f"  {name:<19}{catalog.summary(path)}")
    print("env=\n  Any Gymnasium id; my_module:MyEnv-v0; the path of an .npz MDP; or one of these")
    for name in BUILT_IN:
        print(f"  valueq/{name}")
    print("tuned=\n  Chosen by algo and env; none turns it off")
    presets: dict[str, list[str]] = {}
    for algo, _, env in (name.partition("/") for name in catalog.options("tuned") if "/" in name):
        presets.setdefault(algo, []).append(env)
    for algo, envs in presets.items():
        print(f"  {algo:<19}{', '.join(envs)}")
