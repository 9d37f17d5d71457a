"""Fields that mean "below the limit of detection", and the low values that replace them."""

import math
import re
from functools import lru_cache

import numpy as np

from omicsint._io.tables.fields import is_number, normalize_text
from omicsint.preprocessing._matrix import compute_moments
from omicsint.preprocessing._value_scale import MAX_NEGATIVE_SHARE, is_call_data

UNKNOWN_LIMIT = math.inf
NOT_DETECTED = -math.inf
"""The code of `ND`, which means "not determined" in calls and centred values."""
MIN_SAMPLES = 10
"""In a file with fewer, a feature's smallest value says little about its limit."""
MAX_PANEL_WIDTH = 20
MIN_DISTINCT_NUMBERS = 3
FALLBACK_DIVISOR = 100
_LIMIT = r"l?lo[dq]|m?dl|ql|(detection|quantification|quantitation) limit"
_BELOW_LIMIT = re.compile(rf"(?i)(<=?|≤|below) ?({_LIMIT})|b(l?lo?[dq]|[dq]l)|oor ?<|(not |un)detected")
_NOT_DETECTED = re.compile(r"(?i)n\.? ?d\.?")
_BELOW_NUMBER = re.compile(r"(?:<=?|≤) ?(.+)")


@lru_cache(maxsize=4096)
def parse_limit(field: str) -> float:
    """Return the limit that a field is below, `UNKNOWN_LIMIT` or `NOT_DETECTED`; NaN for any other field."""
    text = normalize_text(field)
    match = _BELOW_NUMBER.fullmatch(text)
    if match and is_number(match[1]) and math.isfinite(float(match[1])):
        return float(match[1])
    return (
        UNKNOWN_LIMIT if _BELOW_LIMIT.fullmatch(text) else NOT_DETECTED if _NOT_DETECTED.fullmatch(text) else math.nan
    )


def fill_censored(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Write low values over the NaN at `rows` and `columns` of a sample-by-feature matrix. Return which were written.

    A value is one standard deviation of the feature below its limit, but at least half of a positive limit. A limit
    that is not stated is the feature's smallest value. A sample with nothing above the limits stays missing, unless
    the matrix is so narrow that this is a plausible result.
    """
    measured = values[~np.isnan(values)]
    is_signed = np.count_nonzero(measured < 0) > MAX_NEGATIVE_SHARE * len(measured)
    is_filled = ~np.isnan(values).all(axis=1)[rows] | ((values.shape[1] <= MAX_PANEL_WIDTH) & (limits != NOT_DETECTED))
    if is_signed or (len(measured) and is_call_data(measured)):
        is_filled &= limits != NOT_DETECTED
    sd = np.sqrt(compute_moments(values)[1])
    minima = np.fmin.reduce(values) if len(values) >= MIN_SAMPLES else np.full(values.shape[1], np.nan)
    limits = np.where(np.isfinite(limits), limits, minima[columns])
    if is_signed:
        low = limits - np.where(sd > 0, sd, measured.std())[columns]
        fallback = measured.min() - measured.std()
    else:
        low = limits - np.minimum(np.where(sd > 0, sd, np.inf)[columns], np.abs(limits) / 2)
        fallback = measured[measured > 0].min() / FALLBACK_DIVISOR if (measured > 0).any() else 0.0
    values[rows[is_filled], columns[is_filled]] = np.where(np.isfinite(low), low, fallback)[is_filled]
    return np.asarray(is_filled)


def replace_censored_texts(texts: list[str | None]) -> list[str | None]:
    """Write low numbers in a sample table's column of numbers and fields such as `<0.05`. There, `ND` is not one."""
    limits = {text: parse_limit(text) for text in set(texts) if text and not is_number(text)}
    n_numbers = len(set(texts) - {None}) - len(limits)
    if not limits or n_numbers < MIN_DISTINCT_NUMBERS or not all(limit > NOT_DETECTED for limit in limits.values()):
        return texts
    rows = np.flatnonzero([text in limits for text in texts])
    values = np.array([[np.nan if text is None or text in limits else float(text)] for text in texts])
    fill_censored(values, rows, 0 * rows, np.array([limits[text] for text in texts if text in limits]))
    return [str(value) if text in limits else text for text, value in zip(texts, values[:, 0], strict=True)]
