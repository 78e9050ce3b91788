"""`valueq export`"""

from pathlib import Path

from valueq.cli.arguments import Parser, settings

HELP = """\
Usage: valueq export RUN FILE.onnx [which=final|best]

Writes the policy, preprocessing included, as an ONNX model that needs no valueq to run, and
checks it against the original. Needs the onnx extra.

It imports your own network class, if the run used one, but not the environment.
"""


def main(arguments: list[str]) -> None:
    parser = Parser("export")
    parser.add_argument("run", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("settings", nargs="*")
    options = parser.parse_args(arguments)
    which = settings(options.settings, "which").get("which", "final")

    from valueq.runs import policy_file
    from valueq.runs.export import export
    from valueq.runs.parts import find_modules_in_working_directory

    find_modules_in_working_directory()
    inputs = export(policy_file.load(options.run, which, trust=True), options.file)
    print(f"Wrote {options.file}, and checked it against the policy.")
    print(f"Inputs:  {', '.join(inputs)}\nOutputs: action, q_values")
