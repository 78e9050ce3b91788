"""Copies of an environment, shared out among a process for each core."""

import multiprocessing
import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from valueq.envs.copies import Copies, Lockstep, Statistics
from valueq.envs.episode import blank_rows
from valueq.envs.making import EnvRecipe
from valueq.errors import RunError
from valueq.machine import cores
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions

SECONDS_TO_EXIT = 5


class Workers(Copies):
    """Each worker runs a `Lockstep`, so the transitions are the very ones of `env.vector=sync`."""

    def __init__(self, recipe: EnvRecipe, spaces: Spaces, gamma: float, seed: int) -> None:
        super().__init__()
        self.obs, self.legal = blank_rows(spaces, recipe.num_envs)
        edges = np.linspace(0, recipe.num_envs, min(cores(), recipe.num_envs) + 1).astype(int)
        self.shares = [
            slice(*pair) for pair in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        ]
        self.pipes: list[Connection] = []
        self.processes = []
        self._started = False
        for share in self.shares:

            def make(share: slice = share) -> Lockstep:
                envs = [recipe.make() for _ in range(share.start, share.stop)]
                return Lockstep(envs, spaces, gamma, seed, share.start)

            ours, theirs = multiprocessing.Pipe()
            arguments = CloudpickleWrapper(make), spaces, theirs, ours  # type: ignore[type-var]
            self.processes.append(
                multiprocessing.Process(target=_serve, args=arguments, daemon=True)
            )
            self.processes[-1].start()
            theirs.close()
            self.pipes.append(ours)

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        if not self._started:
            self._ask("start")
        actions = act(self.obs, self.legal)
        rows = b"".join(self._ask("play", [actions[share] for share in self.shares]))
        block.records[row : row + len(actions)] = np.frombuffer(rows, block.records.dtype)
        return len(actions)

    def drain(self) -> Statistics:
        for finished, infos in self._ask("drain"):
            self.finished += finished
            for key, values in infos.items():
                self.infos[key] += values
        return super().drain()

    def state(self) -> list[dict[str, Any]]:
        return [episode for share in self._ask("state") for episode in share]

    def restore(self, state: list[dict[str, Any]]) -> None:
        self.continued = all(self._ask("restore", [state[share] for share in self.shares]))

    def close(self) -> None:
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.send(("close", None))
        for process in self.processes:
            process.join(SECONDS_TO_EXIT)
            process.kill()

    def _ask(self, request: str, arguments: list[Any] | None = None) -> list[Any]:
        try:
            for number, pipe in enumerate(self.pipes):
                pipe.send((request, arguments and arguments[number]))
            replies = [pipe.recv() for pipe in self.pipes]
        except (EOFError, OSError):
            raise RunError("an environment's process died") from None
        for share, reply in zip(self.shares, replies, strict=True):
            if isinstance(reply, RunError):
                raise reply
            _, self.obs[share], self.legal[share] = reply
        self._started = True
        return [reply[0] for reply in replies]


def _serve(make: Any, spaces: Spaces, pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # Or this process would not notice the parent's death.
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent stops in good order, then us.
        signal.signal(number, signal.SIG_IGN)
    copies: Lockstep = make()
    block = Transitions.zeros(len(copies.obs), spaces)
    with suppress(EOFError, ConnectionError):
        while (message := pipe.recv())[0] != "close":
            try:
                pipe.send((_answer(copies, block, *message), copies.obs, copies.legal))
            except RunError as error:
                pipe.send(error)
    copies.close()


def _answer(copies: Lockstep, block: Transitions, request: str, argument: Any) -> Any:
    match request:
        case "play":
            copies.play(argument, block)
            return block.bytes.tobytes()
        case "restore":
            copies.restore(argument)
            return copies.continued
    copies.start()
    return getattr(copies, request)()
