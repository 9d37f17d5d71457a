"""Errors and warnings that are addressed to the user, and their formatting for each front end.

A message names an argument or a function through a `Ref`. Python, R and the command line each pass their own
`RefFormatter` to `format_message`, so no front end has to search the text, which may contain the user's own names.
"""

import json
import re
import warnings
from collections.abc import Callable, Iterable
from inspect import currentframe
from typing import Any, Self

_DELIMITER = "\ufdd0"
"""A Unicode noncharacter, reserved for internal use, that encloses a `Ref` in a template."""
_REF_PATTERN = re.compile(rf'{_DELIMITER}(\["[ -~]*\]){_DELIMITER}')


class Ref:
    """A placeholder, for use in f-strings, for a name that the front ends spell differently.

    `Ref("groups")` names an argument, `Ref("replay", False)` an argument with its value, and `Ref("tl.predict")` a
    function. `Ref("None")`, `Ref("True")` and `Ref("False")` name the constants, and
    `Ref("options.item", ["rna", "sep"])` one of the reader's options.
    """

    def __init__(self, name: str, *value: object) -> None:
        self._encoded = json.dumps([name, *value], default=str)

    def __str__(self) -> str:
        return _DELIMITER + self._encoded + _DELIMITER


RefFormatter = Callable[..., str]
"""Maps the arguments of a `Ref` to its text in one front end."""


def format_python_ref(name: str, *value: Any) -> str:
    """Return the text of a `Ref` in Python."""
    if name == "options.item":
        return "options" + "".join(f"[{key!r}]" for key in value[0])
    if value:
        return f"`{name}={value[0]!r}`"
    return name if name in ("None", "True", "False") else f"`{name}`"


def format_template(template: str, format_ref: RefFormatter = format_python_ref) -> str:
    """Replace each `Ref` in `template` by its text. Every template passes through this before it is stored or shown."""
    return _REF_PATTERN.sub(lambda match: format_ref(*json.loads(match[1])), template)


def format_literal(value: object) -> str:
    """Return `repr(value)`, or a `Ref` for None, True and False."""
    return str(Ref(repr(value))) if isinstance(value, bool | None) else repr(value)


class UserMessage(Exception):
    """The base of the errors and warnings that describe the user's input or machine, and not a bug.

    Parameters
    ----------
    problem
        What is wrong, in full sentences.
    hint
        How to correct it, in full sentences.
    parameter, value
        The Python name of the argument at fault and its value, if there is one.
    """

    def __init__(self, problem: str, hint: str = "", *, parameter: str | None = None, value: Any = None) -> None:
        self.problem_template = problem
        self.hint_template = hint
        self.parameter = parameter
        self.value = value
        super().__init__(self.format_message(format_python_ref))

    @classmethod
    def from_value(cls, parameter: str, value: Any, hint: str, *, detail: str = "") -> Self:
        """Return the message "`parameter` is value, detail. Hint"."""
        problem = f"{Ref(parameter)} is {format_literal(value)}{', ' if detail else ''}{detail}."
        return cls(problem, hint, parameter=parameter, value=value)

    @property
    def hint(self) -> str:
        """How to correct the problem in Python."""
        return format_template(self.hint_template)

    @property
    def template(self) -> str:
        """The whole message with its `Ref` placeholders, for inclusion in another."""
        return f"{self.problem_template} {self.hint_template}".strip()

    def format_message(self, format_ref: RefFormatter) -> str:
        """Return the message for one front end."""
        return format_template(self.template, format_ref)

    def with_prefix(self, prefix: str) -> Self:
        """Return a copy whose problem starts with `prefix`."""
        problem = prefix + self.problem_template
        return type(self)(problem, self.hint_template, parameter=self.parameter, value=self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem_template, self.hint_template), vars(self)


class InputError(UserMessage, ValueError):
    """An argument, a file or the data cannot be used.

    Attributes
    ----------
    parameter
        The name of the argument at fault, or None if the fault is in the data.
    value
        The value of that argument.
    hint
        How to correct it.
    """


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type."""


class InputNotFoundError(InputError, FileNotFoundError):
    """An argument names a path that does not exist."""


class ExecutionError(UserMessage, RuntimeError):
    """Valid input could not be processed: a worker died, R failed, or every method failed."""


class DependencyError(UserMessage, ImportError):
    """An optional dependency is missing or cannot be loaded."""


class InputWarning(UserMessage, UserWarning):
    """A warning about the user's data or arguments."""


def get_template(error: BaseException) -> str:
    """Return the text of any exception for inclusion in another message, with its `Ref` placeholders if it has any."""
    return error.template if isinstance(error, UserMessage) else str(error)


def warn(template: str) -> None:
    """Issue an `InputWarning` that points at the first caller outside the package."""
    frame = currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("omicsint."):
        frame = frame.f_back
        level += 1
    warnings.warn(InputWarning(template), stacklevel=level)


def format_names(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first `limit` names, and count the rest."""
    texts = [repr(str(name)) for name in names]
    suffix = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + suffix if texts else "none"


def join_names(names: Iterable[object], limit: int = 8) -> str:
    """Return "a, b and c", with a count for the names beyond `limit`."""
    texts = [str(name) for name in names]
    *first, last = [*texts[:limit], f"{len(texts) - limit:,} more"] if len(texts) > limit + 1 else texts or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def format_count(count: int, noun: str) -> str:
    """Return "1 sample" or "2 samples"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
