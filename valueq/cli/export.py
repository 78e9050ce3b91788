"""`valueq export`"""

from valueq.cli.arguments import settings, settings_parser

HELP = """\
Usage: valueq export RUN FILE.onnx [which=final|best] [trust=true]

Writes the policy, preprocessing included, as an ONNX model that needs no valueq to run, and
checks it against the original. Needs the onnx extra.

It does not import the environment. A policy with code of its own, such as your network class,
needs trust=true.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("export", "run", "file").parse_args(arguments)
    given = settings(options.settings, "which", "trust")

    from valueq.policy.export import export
    from valueq.run.scoring import open_policy, wrapper_names

    policy = open_policy(options.run, given.get("which", "final"), given.get("trust", False))
    inputs, outputs = export(policy, options.file)
    print(f"Wrote {options.file}, and checked it against the policy.")
    print(f"Inputs:  {', '.join(inputs)}\nOutputs: {', '.join(outputs)}")
    if wrappers := wrapper_names(policy, options.run):
        print(
            f"The file leaves out these wrappers: {', '.join(wrappers)}. It takes observations as "
            "they give them, and its actions must pass through them."
        )
