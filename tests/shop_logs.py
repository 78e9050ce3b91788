"""Small logs for the tests, and the exact answers for them."""

import csv
from pathlib import Path

import numpy as np

DAYS, ORDERS = ("Mon", "Tue", "Wed"), ("large", "none", "small")
SIZES = {"none": 0, "small": 2, "large": 5}


def shop(episodes=120, length=10, seed=0):
    """Returns rows of a shop that orders at random. The best rule keeps a little stock."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        stock = int(rng.integers(4))
        for step in range(length):
            order = ORDERS[rng.integers(3)]
            row = {
                "episode": f"shop-{episode}",
                "step": step,
                "stock": stock,
                "day": DAYS[step % 3],
            }
            row |= {"heat": round(float(rng.normal(15, 5)), 2), "action": order}
            stock = min(stock + SIZES[order], 9)
            sold = min(stock, int(rng.integers(5)))
            stock -= sold
            row |= {
                "reward": 3.25 * sold - stock,
                "terminated": 0,
                "truncated": int(step == length - 1),
            }
            rows.append(row)
    return rows


def write(rows, name="log.csv", **options):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return name


def tabular(episodes=400, seed=0, states=6, actions=3):
    """Returns rows from a random finite problem whose episodes terminate or are truncated."""
    model = np.random.default_rng(0)
    chances = model.dirichlet(np.ones(states + 1), (states, actions))
    rewards, rng, rows = model.normal(-1, 1, (states, actions)), np.random.default_rng(seed), []
    for episode in range(episodes):
        state = int(rng.integers(2))
        for step in range(8):
            action = int(rng.integers(actions))
            following = int(rng.choice(states + 1, p=chances[state, action]))
            reward = float(rewards[state, action] + rng.normal())
            rows.append({"episode": episode, "step": step, "state": state, "action": action})
            rows[-1] |= {"reward": reward, "terminated": int(following == states)}
            if (state := following) == states:
                break
    return rows, chances[:, :, :-1], rewards


def counted(rows, states=6, actions=3):
    """Returns the counted model's chances and rewards, and the counts."""
    flows, totals = np.zeros((states, actions, states)), np.zeros((states, actions))
    counts = np.zeros((states, actions))
    for row, later in zip(rows, [*rows[1:], None], strict=True):
        goes_on = later and later["episode"] == row["episode"]
        if goes_on or row["terminated"]:
            pair = row["state"], row["action"]
            counts[pair] += 1
            totals[pair] += row["reward"]
            if goes_on:
                flows[(*pair, later["state"])] += 1
    return flows / counts.clip(1)[..., None], totals / counts.clip(1), counts


def value_of(rule, chances, rewards, gamma):
    """Returns each state's exact value under a rule, which has each action's chance."""
    flow = np.einsum("sa,sat->st", rule, chances)
    return np.linalg.solve(np.eye(len(rule)) - gamma * flow, (rule * rewards).sum(axis=1))
