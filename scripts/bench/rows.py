"""The rows of the benchmark table."""

from dataclasses import dataclass

from measures import Measure, command, loop, script, whole_script
from workloads import WORK


@dataclass(frozen=True)
class Row:
    """`goal` is the least ratio to the peer; with no peer, it is the most seconds."""

    ours: Measure
    goal: float
    peer: str = ""
    theirs: Measure | None = None
    cores: int = 1
    unit: str = "s"


def same_work(name: str, peer: str, goal: float, *changes: str, without: str = "-") -> Row:
    overrides = [line for line in WORK[name].overrides() if not line.startswith(without)]
    return Row(loop(*overrides, *changes), goal, peer, script("peers.py", peer.lower(), name))


PRIORITIZED = ("algo=ddqn", "buffer=prioritized", "target=polyak")
MAIN_JOB = command("train", "algo=ddqn", "env=CartPole-v1")

ROWS = {
    "narrow": same_work("narrow", "SB3", 15),
    "wide": same_work("wide", "SBX", 2),
    "lander": same_work("lander", "SBX", 3),
    "prioritized": same_work("narrow", "SB3", 10, *PRIORITIZED, without="target.period"),
    "deep": same_work("deep", "SB3", 8),
    "tanh": same_work("tanh", "SB3", 8),
    "torch-engine": same_work("narrow", "SB3", 3, "engine=torch"),
    "main-job": Row(MAIN_JOB, 8, "SB3", whole_script("peers.py", "sb3", "wide")),
    "help": Row(command("--help"), 0.3),
}
