import json

import numpy as np
import pytest
from gymnasium import spaces

from valueq import UsageError
from valueq.spaces import Actions, Observations, Spaces
from valueq.spaces.components import Components
from valueq.spaces.observations import BadObservation

NESTED = spaces.Dict(
    stock=spaces.Box(0, 500, (2,), np.int64),
    rest=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    day=spaces.MultiDiscrete([7, 12], start=[1, 1]),
    price=spaces.Box(-np.inf, np.inf, (), np.float64),
)


def written(space, observation):
    observations = Observations(space)
    row = np.zeros(observations.size, np.float32)
    observations.write(observation, row)
    return row.tolist()


def test_a_nested_observation_becomes_one_row():
    observation = {"stock": [300, 7], "rest": (-1, [1, 0]), "day": [7, 1], "price": 300.25}
    by_key = {"stock": [300, 7], "rest": [0, 1, 0], "day": [6, 0], "price": [300.25]}
    assert written(NESTED, observation) == [value for key in NESTED for value in by_key[key]]


@pytest.mark.parametrize(
    ("space", "observation", "cause"),
    [
        (spaces.Discrete(3, start=1), 0, "outside"),
        (spaces.Discrete(3), 3, "outside"),
        (spaces.Discrete(3), 0.5, "outside"),
        (spaces.Discrete(3), None, "not numeric"),
        (spaces.Box(0, 1, (2,)), 0.5, "shape"),
        (spaces.Box(0, 1, (2,)), np.array([0, np.inf]), "inf at position 1"),
        (NESTED, {}, "missing"),
    ],
)
def test_a_bad_observation_is_named(space, observation, cause):
    with pytest.raises(BadObservation, match=cause):
        written(space, observation)


@pytest.mark.parametrize(
    ("space", "bins", "expected"),
    [
        (spaces.Discrete(3, start=-1), None, [-1, 0, 1]),
        (spaces.MultiDiscrete([2, 2], start=[5, 0]), None, [[5, 0], [5, 1], [6, 0], [6, 1]]),
        (spaces.MultiBinary(1), None, [[0], [1]]),
        (spaces.Box(-2, 2, (1,)), 3, [[-2], [0], [2]]),
    ],
)
def test_indexes_decode_to_the_environments_own_actions(space, bins, expected):
    actions = Actions(Components(space, bins))
    decoded = [actions.decode(index) for index in range(actions.count)]
    assert np.array(decoded).tolist() == expected
    assert all(action in space for action in decoded)


def test_a_mask_for_each_component_combines():
    legal = np.zeros(6, bool)
    Actions(Components(spaces.MultiDiscrete([2, 3]))).write_mask(([0, 1], [1, 0, 1]), legal)
    assert legal.tolist() == [False, False, False, True, False, True]


def test_spaces_survive_json():
    box = spaces.Box(np.float32([-1, 0]), np.float32([1, 5]))
    original = Spaces(NESTED, Actions(Components(box, 3)))
    restored = Spaces.restore(json.loads(json.dumps(original.describe())))
    assert list(restored.observations.space.items()) == list(NESTED.items())
    assert restored.actions.components.values.tolist() == [-1, 0, 1, 0, 2.5, 5]


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        (spaces.Text(5), spaces.Discrete(2), "Text"),
        (spaces.Discrete(2**25), spaces.Discrete(2), "classes"),
        (spaces.Discrete(2), spaces.MultiDiscrete([100] * 20), "limit"),
    ],
)
def test_an_unsupported_space_is_refused(observations, actions, cause):
    with pytest.raises(UsageError, match=cause):
        Spaces(observations, actions)
