"""Checking an environment's table `P` against what its `reset` and `step` really do."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from valueq.compiled import Array
from valueq.envs.wrappers import mask_method
from valueq.errors import UsageError
from valueq.mdp import agreement, reach
from valueq.mdp.finite import FiniteMDP
from valueq.mdp.tour import Tour

STEPS_PER_ROUND, STEPS_PER_OUTCOME = 500, 20
FEWEST_ROUNDS, MOST_ROUNDS, MOST_SECONDS = 16, 80, 3.0
RESETS_PER_ROUND = 25
# Wide enough for rewards that passed through float32.
REWARD_TOLERANCE = 1e-6
CURE = "Make P say what step does, or remove P."


class Listed(NamedTuple):
    """What P says of one outcome of a pair."""

    kind: int  # Pairs with the same list of probabilities share this, and pool their evidence.
    position: int  # In that list.
    probability: float
    reward: float


class ModelCheck:
    """Plays the bare environment along a tour of the model, and compares the two.

    Rewards may be noisy around those in P. Action masks that only the running environment gives
    are added to the model.
    """

    def __init__(self, env: Any, mdp: FiniteMDP, time_limit: int | None) -> None:
        self.env = env
        self.time_limit = time_limit
        self.tour = Tour(mdp)
        self.mdp = self.tour.mdp  # It gains the masks that are seen.
        self.first_state = int(env.observation_space.start)
        self.first_action = int(env.action_space.start)
        self.mask_method = mask_method(env)
        self.listed_legal = mdp.legal
        self.masks: dict[int, bytes] = {}
        self.finished = reach.finished(mdp)
        self.starts: list[int] = []
        self.cut_lengths: set[int] = set()
        self.longest = 0
        self.samples: list[tuple[int, int, int, float, float, float]] = []
        self.uncounted_pairs: set[int] = set()  # Their endings could not be told apart.
        self._listed: dict[int, dict[tuple[int, bool], Listed]] = {}
        self._kinds: dict[tuple[float, ...], int] = {}

    def run(self) -> FiniteMDP:
        """Returns the model with its masks and time limit. Raises UsageError if it is wrong."""
        deadline = time.monotonic() + MOST_SECONDS
        self.reset(seed=0)
        while len(self.samples) < STEPS_PER_ROUND * self.rounds():
            if len(self.samples) % STEPS_PER_ROUND == 0:
                self.tour.plan()
            self.step()
            if time.monotonic() > deadline:
                break
        while len(self.starts) < RESETS_PER_ROUND * self.rounds() and time.monotonic() < deadline:
            self.reset()
        self.compare_starts()
        columns = [np.array(column) for column in zip(*self.samples, strict=True)]
        pairs, kinds, positions, stated, means, errors = columns
        counted = ~np.isin(pairs, list(self.uncounted_pairs))
        self.compare_frequencies(*(each[counted] for each in (pairs, kinds, positions, stated)))
        self.compare_rewards(pairs, means, errors)
        self.require_every_mask()
        is_own_limit = self.cut_lengths == {self.longest}
        return replace(self.mdp, time_limit=self.longest if is_own_limit else self.time_limit)

    def rounds(self) -> int:
        if self.tour.largest_error:  # Telling noise from a fault takes more samples.
            return MOST_ROUNDS
        # Gymnasium's own classes draw their steps from P, all but Taxi's fickle passenger.
        is_stock = type(self.env).__module__.startswith("gymnasium.")
        if is_stock and not getattr(self.env, "fickle_passenger", False):
            return 1
        wanted = STEPS_PER_OUTCOME * len(self.mdp.successor) // STEPS_PER_ROUND
        return min(max(wanted, FEWEST_ROUNDS), MOST_ROUNDS)

    def reset(self, seed: int | None = None) -> None:
        try:
            observation, info = self.env.reset(seed=seed)
            self.state, self.length = int(observation) - self.first_state, 0
        except Exception as error:
            raise UsageError(f"Checking P against reset raised {error!r}.") from error
        self.starts.append(self.state)
        self.read_mask(info)

    def step(self) -> None:
        state, action = self.state, self.tour.choose(self.state)
        pair = state * self.mdp.actions + action
        try:
            observation, given, terminated, cut, info = self.env.step(self.first_action + action)
            successor, reward = int(observation) - self.first_state, np.asarray(given, float).item()
        except Exception as error:
            raise UsageError(
                f"Checking {self.name(pair)} against step raised {error!r}."
            ) from error
        is_over = terminated or (0 <= successor < self.mdp.states and self.finished[successor])
        if (listed := self.listed(pair, successor, bool(is_over))) is None:
            ending = "ended" if terminated else "did not end"
            raise UsageError(
                f"A step led to state {observation} and {ending} the episode, which "
                f"{self.name(pair)} does not allow. {CURE}"
            )
        if not math.isfinite(reward):
            raise UsageError(f"A step paid {reward}, unlike {self.name(pair)}. {CURE}")
        kind, position, probability, mean = listed
        off = reward - mean if abs(reward - mean) > REWARD_TOLERANCE * abs(mean) else 0.0
        self.samples.append((pair, kind, position, probability, mean, off))
        self.tour.record(state, action, None if is_over else successor, probability, off)
        self.state, self.length = successor, self.length + 1
        self.longest = max(self.longest, self.length)
        if cut and not terminated:
            self.cut_lengths.add(self.length)
        is_long = self.length >= (self.time_limit or max(self.mdp.states, STEPS_PER_ROUND + 1))
        if terminated or cut or is_long or self.finished[state]:
            self.reset()
        else:
            self.read_mask(info)

    def listed(self, pair: int, successor: int, is_over: bool) -> Listed | None:
        """Returns what P says of a step's outcome, or None if P does not allow it."""
        if pair not in self._listed:
            self._listed[pair] = self._merged_outcomes(pair)
        outcomes = self._listed[pair]
        if (found := outcomes.get((successor, is_over))) or not is_over:
            return found
        # No value depends on the state after the end, so any listed ending will do.
        endings = [listed for (_, ends), listed in outcomes.items() if ends]
        if not endings:
            return None
        self.uncounted_pairs.add(pair)
        chances, rewards = np.array([(each.probability, each.reward) for each in endings]).T
        return endings[0]._replace(reward=float(np.average(rewards, weights=chances)))

    def _merged_outcomes(self, pair: int) -> dict[tuple[int, bool], Listed]:
        mdp, sums = self.mdp, dict[tuple[int, bool], tuple[float, float]]()
        assert mdp.outcome_rewards is not None
        for row in range(mdp.first[pair], mdp.first[pair + 1]):
            successor, chance = mdp.successor.item(row), mdp.probability.item(row)
            key = successor, mdp.ends.item(row) or self.finished.item(successor)
            if chance:
                total, paid = sums.get(key, (0.0, 0.0))
                sums[key] = total + chance, paid + chance * mdp.outcome_rewards.item(row)
        kind = self._kinds.setdefault(tuple(p for p, _ in sums.values()), len(self._kinds))
        return {
            key: Listed(kind, position, p, paid / p)
            for position, (key, (p, paid)) in enumerate(sums.items())
        }

    def read_mask(self, info: dict[str, Any]) -> None:
        state, shown = self.state, self.state + self.first_state
        if not 0 <= state < self.mdp.states:
            raise UsageError(f"The environment is in state {shown}, which P does not have. {CURE}")
        given = info.get("action_mask")
        if given is None and self.mask_method:
            given = self.mask_method()
        if given is None or self.finished[state]:
            return
        mask = np.asarray(given)
        if state in self.masks:
            if self.masks[state] != mask.astype(bool).tobytes():
                raise UsageError(
                    f"The action mask varies in state {shown}, which P cannot express."
                )
            return
        if mask.shape != (self.mdp.actions,) or not set(mask.tolist()) <= {0, 1} or not mask.any():
            raise UsageError(
                f"The action mask in state {shown} is {given}. It needs a 0 or a 1 for each "
                "action, and at least one 1."
            )
        mask = mask.astype(bool)
        if (unlisted := mask & ~self.mdp.legal[state]).any():
            pair = state * self.mdp.actions + int(unlisted.argmax())
            raise UsageError(f"The action mask allows what {self.name(pair)} rules out. {CURE}")
        self.masks[state] = mask.tobytes()
        self.tour.forbid(state, ~mask)

    def compare_starts(self) -> None:
        if getattr(self.env, "initial_state_distrib", None) is None:
            return  # The model's start was itself counted from resets.
        starts = np.array(self.starts)
        stated = self.mdp.start[starts]
        odd = (
            agreement.too_frequent(0 * starts, starts, stated) if stated.all() else stated.argmin()
        )
        if odd is not None:
            raise UsageError(
                f"{np.mean(starts == starts[odd]):.0%} of {len(starts)} resets began in state "
                f"{starts[odd] + self.first_state}, where initial_state_distrib says "
                f"{stated[odd]:.3g}. Correct it, or set it to None to have resets counted."
            )

    def compare_frequencies(
        self, pairs: Array, kinds: Array, positions: Array, stated: Array
    ) -> None:
        for groups in (pairs, kinds):
            if (odd := agreement.too_frequent(groups, positions, stated)) is not None:
                alike = positions[groups == groups[odd]]
                raise UsageError(
                    f"An outcome that {self.name(pairs[odd])} gives probability {stated[odd]:.3g} "
                    f"came in {np.mean(alike == positions[odd]):.0%} of {len(alike)} steps. {CURE}"
                )

    def compare_rewards(self, pairs: Array, means: Array, errors: Array) -> None:
        # Rounded, because P may list a pair's expected reward for each of its outcomes.
        levels = np.unique(means.astype(np.float32), return_inverse=True)[1]
        for groups in (pairs * (levels.max() + 1) + levels, levels, 0 * levels):
            if (wrong := agreement.biased_group(groups, errors)) is not None:
                pair = np.bincount(pairs[wrong], np.abs(errors[wrong])).argmax()
                raise UsageError(
                    f"Steps paid {(means + errors)[wrong].mean():.6g} on average where P says "
                    f"{means[wrong].mean():.6g}, as at {self.name(pair)}. {CURE}"
                )

    def require_every_mask(self) -> None:
        if np.array_equal(self.mdp.legal, self.listed_legal):
            return
        unseen: Array = reach.reachable(self.mdp) & ~self.finished
        unseen[list(self.masks)] = False
        if unseen.any():
            raise UsageError(
                "P lists actions that the mask forbids, and the mask of state "
                f"{unseen.argmax() + self.first_state} was not seen in {len(self.samples):,} "
                "steps. Give illegal actions an empty list in P, or define action_mask(state)."
            )

    def name(self, pair: Any) -> str:
        state, action = divmod(pair, self.mdp.actions)
        return f"P[{state + self.first_state}][{action + self.first_action}]"
