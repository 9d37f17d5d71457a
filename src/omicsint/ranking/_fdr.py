"""q-values that control the false discovery rate within each modality and over all of them."""

from collections.abc import Mapping

import numpy as np

MAX_Q = 0.1
"""The level at which a ranking decides what to say about a feature."""


def compute_q_values(p_values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return, for each modality's tests, the smallest level at which each is a discovery.

    The discoveries at a level are the largest set that meets Benjamini and Hochberg's threshold twice: within each
    modality, and over all with the same total weight for each modality, whatever its width. These sets are nested, so
    repeatedly removing the test that needs the highest level passes through all of them.
    """
    stacks = [(np.sort(values) * len(values)).tolist() for values in p_values.values()]
    sorted_q_values = [np.empty(len(stack)) for stack in stacks]
    level = 1.0
    for count in range(sum(map(len, stacks)), 0, -1):
        levels = [stack[-1] / min(len(stack), count / len(stacks)) if stack else -1 for stack in stacks]
        index = levels.index(max(levels))
        level = min(level, levels[index])
        stacks[index].pop()
        sorted_q_values[index][len(stacks[index])] = level
    ranks = {mod: values.argsort().argsort() for mod, values in p_values.items()}
    return {mod: q_values[ranks[mod]] for mod, q_values in zip(ranks, sorted_q_values, strict=True)}
