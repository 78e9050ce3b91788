"""Copies of an environment, shared out among a process for each core."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from valueq.envs.episode import Recording, blank_rows
from valueq.errors import RunError, UsageError
from valueq.machine import cores, exit_with_parent
from valueq.sources.copies import Copies, Lockstep, Statistics
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions

SECONDS_TO_EXIT = 5
# How long a worker may take to close its environments after its parent has died.
SECONDS_AS_ORPHAN = 2
# A fork starts at once, and does not run the user's script again.
CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Workers(Copies):
    """Each worker runs a `Lockstep`, so the transitions are the very ones of `env.vector=sync`."""

    def __init__(
        self,
        make: Callable[[int], gym.Env],
        count: int,
        spaces: Spaces,
        gamma: float,
        seed: int,
        one_to_a_process: bool,
    ) -> None:
        super().__init__()
        self.obs, self.legal = blank_rows(spaces, count)
        workers = count if one_to_a_process else min(cores(), count)
        edges = np.linspace(0, count, workers + 1).astype(int)
        self.shares = [slice(*pair) for pair in pairwise(edges.tolist())]
        self.pipes: list[Connection] = []
        self.processes = []
        self._started = False
        for share in self.shares:

            def build(cleanup: ExitStack, share: slice = share) -> tuple[Lockstep, Transitions]:
                envs = [cleanup.enter_context(make(env_index)) for env_index in range(count)[share]]
                block = Transitions.zeros(len(envs), spaces)
                return Lockstep(envs, spaces, gamma, seed, share.start), block

            ours, theirs = CONTEXT.Pipe()
            arguments = CloudpickleWrapper(build), theirs, ours  # type: ignore[type-var, arg-type]
            process = CONTEXT.Process(target=_serve, args=arguments, daemon=True)
            self.processes.append(process)
            process.start()
            theirs.close()
            self.pipes.append(ours)
        try:
            self._replies()
        except (RunError, UsageError) as error:
            self.close()
            raise UsageError(
                f"Could not start the environment in a subprocess: {str(error).rstrip('.')}. "
                f"Use env.vector=sync{' env.num_envs=1' * one_to_a_process}."
            ) from error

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

    def recordings(self) -> list[Recording]:
        return self._ask("recordings")[0]

    def state(self) -> list[dict[str, Any]]:
        return [episode for share in self._ask("state") for episode in share]

    def restore(self, state: list[dict[str, Any]]) -> bool:
        return all(self._ask("restore", [state[share] for share in self.shares]))

    def close(self) -> None:
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.send(("close", None))
        for process in self.processes:
            process.join(SECONDS_TO_EXIT)
            process.kill()

    def _ask(self, request: str, arguments: list[Any] | None = None) -> list[Any]:
        """Sends each worker the request and its own argument, and returns their answers."""
        for number, pipe in enumerate(self.pipes):
            with suppress(OSError):  # Its reply will be missed too.
                pipe.send((request, arguments and arguments[number]))
        self._started = True
        return self._replies()

    def _replies(self) -> list[Any]:
        try:
            replies = [pipe.recv() for pipe in self.pipes]
        except EOFError, OSError:
            raise RunError("an environment's process died") from None
        for share, reply in zip(self.shares, replies, strict=True):
            if isinstance(reply, Exception):
                raise reply
            _, self.obs[share], self.legal[share] = reply
        return [reply[0] for reply in replies]


def _serve(build: Any, pipe: Connection, parents_end: Connection) -> None:
    """Makes a worker's environments, and answers requests until told to close."""
    parents_end.close()  # Or this process would not notice the parent's death.
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent stops in good order, then us.
        signal.signal(number, signal.SIG_IGN)
    _follow_parent()
    with ExitStack() as cleanup, suppress(EOFError, ConnectionError):
        try:
            copies, block = build.fn(cleanup)
        except UsageError as error:
            pipe.send(error)
            return
        pipe.send((None, copies.obs, copies.legal))
        while (message := _next_request(pipe))[0] != "close":
            try:
                pipe.send((_answer(copies, block, *message), copies.obs, copies.legal))
            except RunError as error:
                pipe.send(error)


def _follow_parent() -> None:
    """Ends this process when its parent dies, even if an environment hangs."""
    exit_with_parent(SECONDS_AS_ORPHAN)
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):
        import fcntl

        # Native code that hangs can keep that thread from running. So the kernel is asked to send
        # SIGIO as the parent's pipe closes, which ends a worker that is not ignoring it.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


def _next_request(pipe: Connection) -> tuple[str, Any]:
    """Waits for a request. Meanwhile it may outlive its parent, to close its environments."""
    if sys.platform == "linux":
        signal.signal(signal.SIGIO, signal.SIG_IGN)
    request = pipe.recv()
    if sys.platform == "linux":
        signal.signal(signal.SIGIO, signal.SIG_DFL)
    return request


def _answer(copies: Lockstep, block: Transitions, request: str, argument: Any) -> Any:
    match request:
        case "play":
            copies.step(lambda obs, legal: argument, block, 0)
            return block.bytes.tobytes()
        case "restore":
            return copies.restore(argument)
    copies.start()
    return getattr(copies, request)()
