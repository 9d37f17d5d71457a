"""The registry of the classes that a stored model may contain. docs/model-format.md describes the format."""

import dataclasses
from collections.abc import Callable
from functools import cache
from inspect import get_annotations, signature
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)
CLASSES_BY_TAG: dict[str, type] = {}
TAGS_BY_CLASS: dict[type, str] = {}
OPTIONAL_FIELDS = ("feature_names_in_", "_sklearn_output_config")
"""Attributes that scikit-learn's conventions let an estimator lack. A class that derives one does not store it."""


def storable(tag: str) -> Callable[[_Class], _Class]:
    """Register a dataclass or an estimator. `tag` and the names from `get_field_names` become part of the format.

    A class that holds something unstorable defines `get_stored_overrides`, which returns substitutes by field name.
    """

    def register_class(cls: _Class) -> _Class:
        if CLASSES_BY_TAG.get(tag, cls).__module__ != cls.__module__:
            raise TypeError(f"Two storable classes have the tag {tag!r}.")
        CLASSES_BY_TAG[tag] = cls
        TAGS_BY_CLASS[cls] = tag
        return cls

    return register_class


@cache
def get_field_names(cls: type) -> tuple[list[str], list[str]]:
    """Return the fields that every instance has, and those that only a fitted one has.

    The first are the constructor's parameters. The second are the class-level annotations that end in an underscore.
    """
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)], []
    annotated = dict.fromkeys(name for base in reversed(cls.__mro__) for name in get_annotations(base))
    fitted = [name for name in annotated if name.endswith("_") and name not in OPTIONAL_FIELDS]
    return list(signature(cls).parameters), fitted


def check_fields(cls: type, fields: dict[str, object]) -> None:
    """Raise ValueError unless `fields` are exactly those of a fitted or of an unfitted instance."""
    required, fitted = get_field_names(cls)
    expected = {*required, *(fitted if fields.keys() & fitted else [])}
    unknown = fields.keys() - expected - set(() if dataclasses.is_dataclass(cls) else OPTIONAL_FIELDS)
    for description, names in ("has the unknown", unknown), ("lacks the", expected - fields.keys()):
        if names:
            raise ValueError(f"{TAGS_BY_CLASS[cls]} {description} fields {sorted(names)}")
