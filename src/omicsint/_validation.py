"""Checks of scalar arguments, and of those that take a sequence or a mapping by modality."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from omicsint._errors import InputError, Ref, format_literal, format_names


def check_choice(parameter: str, value: Any, choices: Sequence[str | None]) -> None:
    """Require one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise InputError.from_value(parameter, value, f"Choose from {', '.join(map(format_literal, choices))}.")


def check_integer(parameter: str, value: Any, low: int, *, required: bool = False) -> None:
    """Require an integer of at least `low`, or None unless it is `required`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if (required or value is not None) and not (is_integer and int(value) >= low):
        raise InputError.from_value(parameter, value, f"Give an integer of at least {low}.")


def check_number(
    parameter: str, value: Any, low: float, high: float | None = None, *, strict: bool = False, required: bool = False
) -> None:
    """Require a finite number from `low` (above it, if `strict`) to `high`, or None unless it is `required`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else float("nan")
    in_range = (low < number if strict else low <= number) and number <= (sys.float_info.max if high is None else high)
    if (required or value is not None) and not in_range:
        lower = "above" if strict else "of at least" if high is None else "from"
        upper = "" if high is None else f" {'and at most' if strict else 'to'} {high:g}"
        raise InputError.from_value(parameter, value, f"Give a number {lower} {low:g}{upper}.")


def check_each(check: Callable[..., None], parameter: str, value: Any, *bounds: float) -> None:
    """Require a number or a non-empty sequence of numbers, each of which passes `check`."""
    numbers = list(value) if np.ndim(value) == 1 else [value]
    if not numbers or any(number is None for number in numbers):
        raise InputError.from_value(parameter, value, "Give a number, or a sequence of numbers.")
    for number in numbers:
        check(parameter, number, *bounds)


def sort_descending(value: Any) -> list[Any]:
    """Return the distinct numbers of an argument that passed `check_each`, largest first."""
    return np.unique(value)[::-1].tolist()


def as_name_list(names: str | Iterable[str] | None, default: Iterable[str] = ()) -> list[str]:
    """Return an argument that takes one name or several as a list, and `default` for None."""
    if names is None:
        return list(default)
    return [names] if isinstance(names, str) else list(names)


def broadcast_to_modalities(parameter: str, value: Any, mods: Sequence[str]) -> dict[str, Any]:
    """Repeat `value` for each modality, or match a mapping by name, with None for a modality that it omits."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(mods, value)
    unknown = [name for name in value if name not in mods]
    if unknown:
        problem = f"{Ref(parameter)} names {format_names(unknown)}, but the modalities are {format_names(mods, 20)}."
        raise InputError(problem, parameter=parameter, value=value)
    return {mod: value.get(mod) for mod in mods}
