"""Combining a feature's tests of level, spread, interaction and detection into its p-value, q-value and direction."""

from typing import Any

import numpy as np
import pandas as pd

from omicsint._data.cohort import Block
from omicsint._importance.replicates import Importances, get_source_features
from omicsint._importance.scorers import RankingContext
from omicsint._targets.classes import require_classes
from omicsint.ranking._detection import DetectionTests
from omicsint.ranking._fdr import MAX_Q, compute_q_values
from omicsint.ranking._interactions import run_interaction_tests
from omicsint.ranking._marginal import MarginalTests, run_marginal_tests

LEVEL, SPREAD, INTERACTION, DETECTION = range(4)
TEST_WEIGHTS = np.array([0.8, 0.1, 0.1, 0.25])
"""The Bonferroni weights of the tests, which are normalised over those that a feature has."""


def compute_effects(
    context: RankingContext,
    samples: np.ndarray,
    importances: Importances,
    detection: dict[str, DetectionTests],
    positive: object,
) -> dict[str, pd.DataFrame]:
    """Return each modality's effects and p- and q-values. Of two classes, `positive` or else the last is shown."""
    target = require_classes(context.sampler.dataset.target)
    marginal = run_marginal_tests(context, samples)
    pairs = run_interaction_tests(context.sampler, target, samples, importances)
    index = -1 if positive is None else target.classes.tolist().index(positive)
    # Discoveries of spread raise the threshold for all features, so the claims of a shift have their own correction.
    shift_q_values = compute_q_values({mod: _get_shift_p_values(tests) for mod, tests in marginal.items()})
    tables = {}
    for mod, block in context.sampler.blocks.items():
        is_shifted = shift_q_values[mod] <= MAX_Q
        table = _describe_effects(marginal[mod], pairs[mod], detection[mod], is_shifted, target.classes, index)
        tables[mod] = _merge_categories(table, block)
    for mod, q_values in compute_q_values({mod: table["p_value"].to_numpy() for mod, table in tables.items()}).items():
        table = tables[mod].assign(q_value=q_values)
        is_unsupported = table["direction"].isin(["up", "down"]) & ~table.pop("is_shifted") & (q_values <= MAX_Q)
        tables[mod] = table.assign(direction=table["direction"].mask(is_unsupported, "unclear"))
    return tables


def _find_shifted_classes(tests: MarginalTests) -> np.ndarray:
    """Return, for each column, the code of the class whose mean differs most significantly from the others'."""
    return (np.abs(tests.shifts) * np.sqrt(tests.counts * (tests.counts.sum(0) - tests.counts))).argmax(0)


def _get_shift_p_values(tests: MarginalTests) -> np.ndarray:
    """Return p-values for that class's shift. Permutations allow for skew, and Welch's test for unequal variances."""
    n_classes, n_columns = tests.shifts.shape
    welch = tests.welch_p_values[_find_shifted_classes(tests), np.arange(n_columns)]
    return np.maximum(tests.p_values[LEVEL], welch * (n_classes if n_classes > 2 else 1))


def _describe_effects(
    marginal: MarginalTests,
    pairs: pd.DataFrame,
    detection: DetectionTests,
    is_shifted: np.ndarray,
    classes: np.ndarray,
    positive_index: int,
) -> pd.DataFrame:
    """Return each column's combined p-value, and the class, effect and direction of the test that describes it."""
    p_values = np.vstack([marginal.p_values, pairs["p_value"], detection.p_values.min(0)])
    total_weights = TEST_WEIGHTS @ np.isfinite(p_values)
    weighted = p_values * total_weights / TEST_WEIGHTS[:, None]
    # A shift in level also changes spreads and products, so it is reported wherever it is significant.
    tests = np.where(weighted[SPREAD:].min(0) > MAX_Q, LEVEL, SPREAD + weighted[SPREAD:].argmin(0))
    tests[is_shifted] = np.where(weighted[DETECTION] < weighted[LEVEL], DETECTION, LEVEL)[is_shifted]

    level_codes = _find_shifted_classes(marginal)
    codes = np.choose(tests, [level_codes, level_codes, pairs["code"], detection.p_values.argmin(0)])
    codes = np.full_like(codes, positive_index) if len(classes) == 2 else codes
    effects = np.where(tests == DETECTION, detection.shifts, marginal.shifts)[codes, np.arange(len(codes))]
    signs = np.select([effects > 0, effects < 0], ["up", "down"], "none")
    directions: list[Any] = [signs, "spread", "interaction", np.where(effects > 0, "detected", "undetected")]
    table = pd.DataFrame({"class": classes[codes], "effect": effects, "is_shifted": is_shifted})
    table["direction"] = np.choose(tests, directions).astype(object)
    table["partner"] = np.where(tests == INTERACTION, pairs["partner"], "")
    return table.assign(p_value=weighted.min(0))


def _merge_categories(table: pd.DataFrame, block: Block) -> pd.DataFrame:
    """Index the columns' `table` by feature. A categorical one has the Bonferroni-corrected row of its best level."""
    table = table.assign(feature=get_source_features(block))
    if block.indicators:
        table["p_value"] *= table.groupby("feature")["feature"].transform("size")
        table.loc[block.features != get_source_features(block), "direction"] = "category"
        table = table.sort_values("p_value", kind="stable").drop_duplicates("feature")
    return table.assign(p_value=table["p_value"].clip(upper=1)).set_index("feature")
