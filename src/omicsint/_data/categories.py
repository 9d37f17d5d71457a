"""Matching labels and categories by their spelling, whatever type each file gave them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from omicsint._data.cohort import format_category


def replace_boolean_text(value: Any) -> Any:
    """Return "1" or "0" for the text "true" or "false" in any case, and any other value as it is."""
    return {"true": "1", "false": "0"}.get(value.lower(), value) if isinstance(value, str) else value


def _make_key(value: Any) -> Decimal | str:
    """Return a key that is equal for 1, 1.0, "01", True and "TRUE". A decimal keeps every digit of a long code."""
    text = format_category(value).strip()
    try:
        number = Decimal(replace_boolean_text(text))
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def match_categories(values: Iterable[Any], categories: Sequence[Any]) -> np.ndarray:
    """Return each value's index in `categories`, or -1 if it is missing, unknown or ambiguous.

    An equal spelling matches first, and then the only category that is the same number or boolean. A fraction that was
    parsed has lost its spelling, so 1.1 matches neither of "1.1" and "1.10".
    """
    indices_by_text = {format_category(category): index for index, category in enumerate(categories)}
    indices_by_key = defaultdict(list)
    for index, category in enumerate(categories):
        indices_by_key[_make_key(category)].append(index)

    def find_index(value: Any) -> int:
        indices = indices_by_key.get(_make_key(value), [])
        if len(indices) == 1:
            return indices[0]
        return -1 if isinstance(value, float) and value % 1 else indices_by_text.get(format_category(value), -1)

    codes, distinct = pd.factorize(pd.Series(list(values), dtype=object))
    return np.array([*map(find_index, distinct), -1])[codes]


def respell_categories(values: pd.Series, categories: Sequence[Any]) -> pd.Series:
    """Replace each value that matches one of `categories` by that category. Return `values` if that changes none."""
    distinct = values.dropna().unique().tolist()
    indices = match_categories(distinct, categories)
    names = {value: value if index < 0 else categories[index] for value, index in zip(distinct, indices, strict=True)}
    if all(repr(value) == repr(name) for value, name in names.items()):
        return values
    dtype = pd.CategoricalDtype(list(dict.fromkeys([*categories, *names.values()])))
    return values.astype(object).map(names.get).astype(object).astype(dtype)
