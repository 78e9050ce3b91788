"""Decision problems with known optima, and logs of them as a user would have them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution

import gymnasium as gym
import numpy as np
from scipy.special import expit
from scipy.stats import binom, poisson

RULES = ("random", "middling", "mixed", "near-optimal", "deterministic")


@dataclass
class Task:
    """A finite problem. `outcomes[s, a]` lists chances, each with its next state and reward. The
    state -1 is the end. `columns` turns states into the log's columns, with any noise."""

    chance: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    start: np.ndarray
    columns: Callable[[np.ndarray, np.random.Generator], dict[str, np.ndarray]]
    heuristic: np.ndarray
    labels: list | None = None
    legal: np.ndarray | None = None
    length: int = 100
    gamma: float = 0.99

    def __post_init__(self) -> None:
        self.states, self.actions = self.chance.shape[:2]
        self.successor, self.reward = (
            np.broadcast_to(each, self.chance.shape) for each in (self.successor, self.reward)
        )
        self.labels = self.labels or list(range(self.actions))
        self.is_masked = self.legal is not None
        self.legal = self.legal if self.is_masked else np.ones(self.chance.shape[:2], bool)

    def values(self, rule: np.ndarray) -> np.ndarray:
        flow, chance = np.zeros((self.states, self.states + 1)), rule[:, :, None] * self.chance
        np.add.at(flow, (np.arange(self.states)[:, None, None], self.successor), chance)
        system = np.eye(self.states) - self.gamma * flow[:, :-1]
        return np.linalg.solve(system, (chance * self.reward).sum(axis=(1, 2)))

    def value(self, rule: np.ndarray) -> float:
        """Returns the exact discounted return of a rule, which has each action's chance."""
        return float(self.start @ self.values(rule))

    @cached_property
    def best(self) -> np.ndarray:
        actions = self.legal.argmax(axis=1)
        for _ in range(50):
            later = np.append(self.values(np.eye(self.actions)[actions]), 0)[self.successor]
            q = (self.chance * (self.reward + self.gamma * later)).sum(axis=2)
            actions, before = np.where(self.legal, q, -np.inf).round(9).argmax(axis=1), actions
            if np.array_equal(actions, before):
                break
        return np.eye(self.actions)[actions]

    def rules(self, name: str) -> list[np.ndarray]:
        """Returns the rules that take turns at the episodes of that kind of log."""
        random = self.legal / self.legal.sum(axis=1, keepdims=True)
        habit = self.heuristic if self.heuristic.ndim == 2 else np.eye(self.actions)[self.heuristic]
        return {
            "random": [random],
            "middling": [0.7 * habit + 0.3 * random],
            "mixed": [random, 0.9 * habit + 0.1 * random, 0.8 * self.best + 0.2 * random],
            "near-optimal": [0.9 * self.best + 0.1 * random],
            "deterministic": [habit],
        }[name]

    def log(self, rules: list[np.ndarray], rows: int, seed: int) -> dict[str, np.ndarray]:
        rng, parts, total, episodes = np.random.default_rng(seed), [], 0, 0

        def draw(chances):
            picks = (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1)
            return picks.clip(0, chances.shape[1] - 1)

        while total < rows:
            episode = episodes + np.arange(max(rows // self.length // 4, 1))
            state, episodes = rng.choice(self.states, len(episode), p=self.start), episode[-1] + 1
            for step in range(self.length):
                chances = np.array(rules)[episode % len(rules), state]
                action = draw(chances)
                outcome = state, action, draw(self.chance[state, action])
                ends = self.successor[outcome] < 0
                propensity = chances[np.arange(len(state)), action]
                parts.append(
                    (
                        episode,
                        0 * state + step,
                        state,
                        action,
                        self.reward[outcome],
                        ends,
                        propensity,
                    )
                )
                total += len(state)
                episode, state = episode[~ends], self.successor[outcome][~ends]
                if not len(state):
                    break
        episode, step, state, action, reward, ends, propensity = map(
            np.concatenate, zip(*parts, strict=True)
        )
        table = {"episode": episode, "step": step, **self.columns(state, rng)}
        table |= {"action": np.array(self.labels)[action], "reward": reward, "terminated": ends}
        table["propensity"] = propensity
        for index, label in enumerate(self.labels * self.is_masked):
            table[f"mask_{label}"] = self.legal[state, index]
        kept = np.lexsort((step, episode))[:rows]
        return {name: column[kept] for name, column in table.items()}

    def rule_of(self, choose: Callable[[dict[str, np.ndarray], np.ndarray], list]) -> np.ndarray:
        """Returns each action's chance under a function from columns and masks to labels."""
        states = np.tile(np.arange(self.states), 8)  # Noisy columns make it a random rule.
        labels = choose(self.columns(states, np.random.default_rng(0)), self.legal[states])
        rule = np.zeros((self.states, self.actions))
        np.add.at(rule, (states, [self.labels.index(label) for label in labels]), 1 / 8)
        return rule


def _noise(count: int, states: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {f"sensor_{i}": rng.standard_normal(len(states)).round(3) for i in range(count)}


def inventory() -> Task:
    """Lost sales with a lead time of 2, and room for 30."""
    stock, coming, order, demand = np.ix_(range(31), range(11), range(11), range(18))
    left, shape = np.maximum(stock - demand, 0), (341, 11, 18)
    successor = (np.minimum(left + coming, 30) * 11 + order).reshape(shape)
    cost = np.broadcast_to(left + 4 * np.maximum(demand - stock, 0), (31, 11, 11, 18)).reshape(
        shape
    )
    chance = np.broadcast_to(poisson.pmf(range(18), 5) / poisson.cdf(17, 5), shape)
    position = np.arange(341) // 11 + np.arange(341) % 11

    def columns(s, rng):
        return {"stock": s // 11, "on_order": s % 11}

    return Task(chance, successor, -cost, np.eye(341)[55], columns, (21 - position).clip(0, 10))


def machine() -> Task:
    """Wear rises until the machine fails, at a speed that depends on its make."""
    state, action, rise = np.ix_(range(120), range(3), range(6))
    make, wear = state // 40, state % 40
    wear = np.where(action == 2, 0, np.where(action == 1, np.maximum(wear - 8, 0), wear))
    fails = expit((wear - 30) / 3)
    chance = np.where(rise == 5, fails, (1 - fails) * binom.pmf(rise, 4, 0.2 + 0.2 * make))
    successor = make * 40 + np.where(rise == 5, 0, np.minimum(wear + rise, 39))
    reward = 100 - 1.5 * wear - np.array([0, 120, 420])[action] - 1500 * (rise == 5)

    def columns(s, rng):
        vibration = (0.25 * (s % 40 + rng.random(len(s)))).round(2)
        make = np.array(["Arden", "Bolt", "Corva"])[s // 40]
        return {"make": make, "vibration": vibration, **_noise(4, s, rng)}

    start, habit = (np.arange(120) % 40 == 0) / 3, 2 * (np.arange(120) % 40 > 26)
    return Task(chance, successor, reward, start, columns, habit, ["run", "service", "replace"])


def pricing() -> Task:
    """Twenty seats are to be sold in twenty days, and buyers pay more as the day nears."""
    state, action, buyers = np.ix_(range(400), range(6), range(9))
    seats, days, prices = state // 20 + 1, state % 20 + 1, [49, 69, 89, 119, 149, 199]
    price = np.array(prices)[action]
    chance = poisson.pmf(buyers, 4 * np.exp(-price / (100 - 2.5 * days)))
    sold = np.minimum(buyers, seats)
    successor = np.where((sold == seats) | (days == 1), -1, state - 20 * sold - 1)

    def columns(s, rng):
        return {"seats": s // 20 + 1, "days_left": s % 20 + 1}

    chance, start = chance / chance.sum(axis=2, keepdims=True), np.eye(400)[-1]
    return Task(
        chance, successor, 1.0 * sold * price, start, columns, np.ones(400, int), prices, length=20
    )


def offers() -> Task:
    """One decision: which of five offers to show a visitor, who buys one time in six or so."""
    rng = np.random.default_rng(1)
    visitors = rng.standard_normal((1500, 5))
    buys = expit(visitors @ rng.normal(0, 0.4, (5, 5)) - 2 + rng.normal(0, 0.2, 5))

    def columns(s, rng):
        return {f"trait_{i}": visitors[s, i].round(4) for i in range(5)}

    chance, start = np.stack([1 - buys, buys], axis=2), np.full(1500, 1 / 1500)
    habit = (visitors[:, 0] > 0).astype(int)
    return Task(chance, np.array(-1), np.arange(2.0), start, columns, habit, [*"ABCDE"], length=1)


def lake() -> Task:
    """Gymnasium's slippery FrozenLake, whose rule heads straight for the goal."""
    model = gym.make("FrozenLake-v1").unwrapped.P
    table = np.array([[(model[s][a] * 3)[:3] for a in range(4)] for s in range(16)], float)
    successor = np.where(table[..., 3], -1, table[..., 1]).astype(int)
    habit = np.where(np.arange(16) > 11, 2, 1)
    columns = lambda s, rng: {"cell": s}  # noqa: E731
    return Task(np.full((16, 4, 3), 1 / 3), successor, table[..., 2], np.eye(16)[0], columns, habit)


def servers() -> Task:
    """Two queues share a server, which takes a turn to move. An empty queue cannot be served."""
    state, action, event = np.ix_(range(288), range(3), range(8))
    at, first, second = state // 144, state // 12 % 12, state % 12
    happens = [event >> bit & 1 for bit in range(3)]
    chance = np.prod(
        [np.where(h, p, 1 - p) for h, p in zip(happens, (0.3, 0.25, 0.85), strict=True)], 0
    )
    served = (action == at) * happens[2]
    first = (first - served * (at == 0) + happens[0]).clip(0, 11)
    second = (second - served * (at == 1) + happens[1]).clip(0, 11)
    successor = np.where(action == 2, at, action) * 144 + first * 12 + second
    reward = -(3.0 * first + second) - 2 * ((action != at) & (action != 2))
    lengths = np.column_stack([np.arange(288) // 12 % 12, np.arange(288) % 12])

    def columns(s, rng):
        return {
            "at": np.array(["front", "back"])[s // 144],
            "urgent": s // 12 % 12,
            "routine": s % 12,
        }

    legal = np.column_stack([lengths > 0, np.ones(288, bool)])
    habit = np.where(lengths.any(axis=1), lengths.argmax(axis=1), 2)
    chance, labels = np.broadcast_to(chance, (288, 3, 8)), ["front", "back", "wait"]
    return Task(chance, successor, reward, np.eye(288)[0], columns, habit, labels, legal)


def battery() -> Task:
    """A battery buys and sells power, at a price that follows the hour and a slow drift."""
    state, action, drift = np.ix_(range(24 * 6 * 5), range(3), range(3))
    hour, charge, level = state // 30, state // 5 % 6, state % 5
    moved = (charge + action - 1).clip(0, 5) - charge
    price = 40 + 8 * level + 15 * np.sin((hour - 12) * np.pi / 12)
    successor = (hour + 1) % 24 * 30 + (charge + moved) * 5 + (level + drift - 1).clip(0, 4)
    reward = -moved * price * np.where(moved < 0, 0.9, 1)
    chance, price = np.broadcast_to([0.15, 0.7, 0.15], (720, 3, 3)), price.ravel()

    def columns(s, rng):
        return {"hour": s // 30, "charge": s // 5 % 6 * 2.5, "price": price[s].round(2)}

    habit, start = 1 + (price < 45) - (price > 65).astype(int), np.eye(720)[2]
    return Task(chance, successor, reward, start, columns, habit, [-1, 0, 1], length=240)


def sepsis() -> Task:
    """ICU-Sepsis from the package icu-sepsis, with its clinicians' rule."""
    data = np.load(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz"))
    living = np.arange(713)
    successor = np.where(np.arange(716) < 713, np.arange(716), -1)
    chance, reward = data["tx_mat"][living], data["r_mat"][living]
    columns = lambda s, rng: {"state": s}  # noqa: E731
    habit, start = data["expert_policy"][living], data["d_0"][living]
    return Task(chance, successor, reward, start, columns, habit, length=500, gamma=1.0)


TASKS = {
    each.__name__: cache(each)
    for each in (inventory, machine, pricing, offers, lake, servers, battery, sepsis)
}
