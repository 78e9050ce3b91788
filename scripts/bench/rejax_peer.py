"""Runs rejax's PQN for a million steps, and prints the seconds that it took once compiled."""

import sys
import time

import jax
from rejax import PQN

STEPS = 1_000_000

agent = PQN.create(
    env=sys.argv[1],
    total_timesteps=STEPS,
    eval_freq=STEPS,
    num_envs=64,
    num_steps=32,
    num_epochs=3,
    num_minibatches=16,
    learning_rate=2e-3,
    skip_initial_evaluation=True,
).replace(eval_callback=lambda *_: ())
key = jax.random.PRNGKey(0)
train = jax.jit(agent.train).lower(key).compile()
started = time.perf_counter()
jax.block_until_ready(train(key))
print(time.perf_counter() - started)
