"""A sum tree in one array: node i has children 2i and 2i + 1, and the second half is leaves."""

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place


def empty(leaves: int) -> Array:
    return np.zeros(2 << max(leaves - 1, 1).bit_length())


@kernel_in_place
def assign(tree: Array, slots: Array, values: Array) -> None:
    """Sets leaves. Each ancestor is summed afresh, so that rounding errors cannot build up."""
    first_leaf = len(tree) // 2
    for row in range(len(slots)):
        tree[first_leaf + slots[row]] = values[row]
    # Level by level, the rows do not wait for each other's memory reads.
    shift = 1
    while first_leaf >> shift:
        for slot in slots:
            node = (first_leaf + slot) >> shift
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        shift += 1


@kernel
def find(tree: Array, shares: Array) -> Array:
    """Returns, for each share, the leaf where the running sum passes that share of the total."""
    first_leaf = len(tree) // 2
    nodes, rest = np.empty(len(shares), np.int64), np.empty(len(shares))
    for row in range(len(shares)):
        nodes[row], rest[row] = 1, shares[row] * tree[1]
    while nodes[0] < first_leaf:
        for row in range(len(shares)):
            left = 2 * nodes[row]
            # Rounding can carry `rest` past the end, which must not lead into an empty subtree.
            go_right = (rest[row] >= tree[left]) & (tree[left + 1] > 0)
            rest[row] -= go_right * tree[left]
            nodes[row] = left + go_right
    for row in range(len(shares)):
        nodes[row] -= first_leaf
    return nodes
