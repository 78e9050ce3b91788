"""The rows of the benchmark table."""

from dataclasses import dataclass, replace

from measures import Measure, command, command_then_report, in_turn, loop, script, whole_script
from workloads import WORK


@dataclass(frozen=True)
class Row:
    """A measure of valueq, beside the same work by a peer if there is one."""

    ours: Measure
    peer: str = ""
    theirs: Measure | None = None
    cores: int = 1
    unit: str = "s"


def same_work(name: str, peer: str, *changes: str, without: str = "-") -> Row:
    overrides = [line for line in WORK[name].overrides() if not line.startswith(without)]
    return Row(loop(*overrides, *changes), peer, script("peers.py", peer.lower(), name))


def other(*arguments: str) -> Measure:
    return script("others.py", *arguments)


def random_mdp(states: int) -> tuple[str, ...]:
    return "env=valueq/RandomMDP-v0", f"+env.kwargs.states={states}", "eval.episodes=1"


def planning(method: str, *algo: str) -> Row:
    return Row(loop(*algo, *random_mdp(200_000)), "QuantEcon", other("quantecon", method, "200000"))


def tabular(env: str) -> Row:
    ours = loop("algo=q_learning", f"env={env}", "steps=300000", "eval.every=0", "eval.episodes=1")
    return Row(ours, "bare", other("bare", env, "300000"))


def tenfold(small: tuple[str, ...], large: tuple[str, ...]) -> Row:
    return Row(loop(*large), "a tenth", loop(*small))


def components(count: int) -> Row:
    def of(count: int) -> Measure:
        return loop(*PLAIN, "env=cheap:Parts-v0", f"+env.kwargs.components={count}", "steps=30000")

    return Row(of(count), "one component", of(1))


def history(length: int, *task: str) -> Row:
    return Row(loop(*PLAIN, *task, f"env.history={length}"), "none", loop(*PLAIN, *task))


def logs(*arguments: str) -> Measure:
    return script("log_measures.py", *arguments)


PLAIN = ("algo=ddqn", "tuned=none", "eval.every=0", "eval.episodes=1")
SHELF = ("algo=q_learning", "env=shelf:LostSales", "eval.every=0", "eval.episodes=1")
# As in rejax_peer.py.
PQN_MILLION = (
    "algo=pqn", "tuned=none", "steps=1e6", "env.num_envs=64", "algo.rollout_length=32",
    "algo.epochs=3", "algo.batch_size=128", "algo.lr=2e-3", "net.hidden=[64,64]",
    "net.dueling=false", "net.weight_decay=0", "eval.every=0", "eval.episodes=1",
)  # fmt: skip
COLLECTING = ("algo=auto", "algo.warmup=1000", "algo.train_every=10000")
PRIORITIZED = ("algo=ddqn", "buffer=prioritized", "target=polyak")
RAINBOW = ("algo=rainbow", "loss=categorical")
MAIN_JOB = command("train", "algo=ddqn", "env=CartPole-v1")
BRIEF_TABLE = ("algo=q_learning", "env=FrozenLake-v1", "steps=10", "eval.episodes=1")
# Ten times narrow's steps, so the ratio of steps per second is ten times the printed one.
PQN = loop("algo=pqn", "env=CartPole-v1", "steps=500000", "eval.every=0", "eval.episodes=1")
RIDGE = ("algo=lsvi", "env=FrozenLake-v1", "features=fourier", "eval.every=0", "eval.episodes=1")
ROOMS = (
    "algo=ddqn",
    "env=valueq/Rooms-v0",
    "steps=50000",
    "eval.every=0",
    "eval.episodes=1",
)
GRID = ("algo=dqn,ddqn", "buffer=uniform,prioritized", "target=hard,polyak", "seed=0,1,2,3,4")
NARROW = tuple(WORK["narrow"].overrides())

ROWS = {
    "narrow": same_work("narrow", "SB3"),
    "wide": same_work("wide", "SBX"),
    "lander": same_work("lander", "SBX"),
    "prioritized": same_work("narrow", "SB3", *PRIORITIZED, without="target.period"),
    "deep": same_work("deep", "SB3"),
    "tanh": same_work("tanh", "SB3"),
    "torch-engine": same_work("narrow", "SB3", "engine=torch"),
    "rainbow": same_work("narrow", "SB3", *RAINBOW, without="explore."),
    "pqn": Row(PQN, "SB3", script("peers.py", "sb3", "narrow")),
    "minatar": same_work("minatar", "SB3"),
    "pong": same_work("pong", "SB3"),
    "narrow-72x56": same_work("narrow-72x56", "SB3"),
    "pong-two-cores": replace(same_work("pong", "SB3", "env.num_envs=8"), cores=2),
    "main-job": Row(MAIN_JOB, "SB3", whole_script("peers.py", "sb3", "wide")),
    "act": Row(other("acting", "valueq"), "SB3", other("acting", "sb3"), unit="us"),
    **{
        f"act-batch-{width}": Row(
            other("acting_in_bulk", "valueq", width),
            "products",
            other("acting_in_bulk", "numpy", width),
            unit="ms",
        )
        for width in ("128", "512")
    },
    "compiled-table": Row(
        loop(*SHELF, "env.num_envs=256", "steps=1e7"),
        "uncompiled, a hundredth",
        loop(*SHELF, "env.vector=sync", "steps=1e5"),
    ),
    **{
        f"pqn-{name}": Row(
            loop(*PQN_MILLION, f"env={ours}{env}"), "rejax", script("rejax_peer.py", env)
        )
        for name, ours, env in (
            ("cartpole", "", "CartPole-v1"),
            ("acrobot", "valueq/", "Acrobot-v1"),
            ("car", "valueq/", "MountainCar-v0"),
        )
    },
    "compiled-collection": Row(
        loop(*SHELF, *COLLECTING, "env.num_envs=256", "steps=1e6"),
        "uncompiled, a tenth",
        loop(*SHELF, *COLLECTING, "env.vector=sync", "steps=1e5"),
    ),
    "findings": Row(other("findings"), "main job", MAIN_JOB),
    "value-iteration": planning("value_iteration", "algo=value_iteration"),
    "modified-pi": planning("modified_policy_iteration", "algo=policy_iteration", "algo.sweeps=20"),
    "q-learning": tabular("FrozenLake-v1"),
    "q-learning-taxi": tabular("Taxi-v4"),
    **{
        f"bonus-{name}": Row(
            loop(*ROOMS, f"bonus={name}", "bonus.fraction=1"), "none", loop(*ROOMS)
        )
        for name in ("pseudo_count", "rnd", "icm")
    },
    "factored-12": components(12),
    "factored-200": components(200),
    "history-4": history(4, "env=Acrobot-v1", "steps=30000"),
    "history-32": history(32, "env=cheap:Parts-v0", "+env.kwargs.components=1", "steps=30000"),
    "history-images": history(4, "env=MinAtar/Freeway-v0", "steps=4000"),
    **{
        f"cql-{width}": Row(logs("cql", width), "d3rlpy", logs("d3rlpy", width), unit="us")
        for width in ("64", "256")
    },
    "log-reading": Row(logs("reading", "1000000", "seconds")),
    "log-memory": Row(
        logs("reading", "1000000", "memory"),
        "arrays",
        logs("reading", "1000000", "arrays"),
        unit="GB",
    ),
    **{
        f"offline-{figure}": Row(
            logs("offline", "500000", figure),
            "a tenth",
            logs("offline", "50000", figure),
            unit=unit,
        )
        for figure, unit in (("seconds", "s"), ("memory", "GB"))
    },
    "sweep": Row(
        command("train", "-m", "algo=ddqn", "seed=range(8)"), "in turn", in_turn(8), cores=2
    ),
    "sweep-report": Row(command_then_report(*GRID), cores=2),
    "report-500": Row(other("report", "500"), cores=2),
    "help": Row(command("--help")),
    "start-up": Row(command("train", *BRIEF_TABLE)),
    "tenfold-steps": tenfold(NARROW, (*NARROW, "steps=500000", "buffer.capacity=1000000")),
    "tenfold-lsvi": tenfold((*RIDGE, "steps=20000"), (*RIDGE, "steps=200000")),
    "tenfold-states": tenfold(
        ("algo=value_iteration", *random_mdp(100_000)), ("algo=value_iteration", *random_mdp(10**6))
    ),
    "million-states": Row(
        other("peak_memory", "algo=value_iteration", *random_mdp(10**6)), unit="GB"
    ),
    "atari-replay": Row(other("replay_memory", "1000000"), unit="GB"),
}
