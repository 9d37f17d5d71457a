"""q-values within and over modalities."""

from itertools import product

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

from omicsint.ranking._fdr import compute_q_values


def test_one_modality_has_benjamini_hochberg_q_values():
    p_values = (np.random.default_rng(0).random(200) ** 3).round(2)
    assert_allclose(compute_q_values({"rna": p_values})["rna"], false_discovery_control(p_values))


def test_q_value_is_lowest_level_of_any_set_that_meets_both_thresholds():
    rng = np.random.default_rng(0)
    p_values = {"rna": rng.random(6) ** 6, "protein": rng.random(3) ** 2, "dna": rng.random(2)}
    flat = np.concatenate(list(p_values.values()))
    codes = np.repeat([0, 1, 2], [6, 3, 2])
    expected = np.ones(len(flat))
    for mask in map(np.array, product([False, True], repeat=len(flat))):
        counts = np.minimum(np.bincount(codes[mask])[codes[mask]], mask.sum() / 3)
        level = (flat[mask] * np.bincount(codes)[codes[mask]] / counts).max(initial=0)
        expected[mask] = np.minimum(expected[mask], level)
    assert_allclose(np.concatenate(list(compute_q_values(p_values).values())), expected)


def test_strong_modality_does_not_lower_q_values_of_noise():
    noise = np.random.default_rng(0).random(200)
    q_values = compute_q_values({"strong": np.full(300, 1e-6), "noise": noise})
    assert_allclose(q_values["noise"], false_discovery_control(noise))
