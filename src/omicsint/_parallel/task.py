"""A task as it executes on any backend, and the transfer of its warnings to the caller."""

import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from omicsint._errors import InputWarning, format_names, get_template, warn
from omicsint._runtime.backend import call_with_cpu_fallback
from omicsint._runtime.threads import SharedContext, limit_all_threads

Arrays = dict[str, np.ndarray]
"""The return type of a task: numeric or fixed-width string arrays, which can be saved without pickle."""
CURRENT_TASK: ContextVar["Task | None"] = ContextVar("current_task", default=None)
MAX_WARNINGS_PER_ORIGIN = 3
_WARNING_MODULES = (warnings.catch_warnings.__module__, warn.__module__)


class WarningRecord(NamedTuple):
    """A warning in JSON-compatible form. `origin` is the module and line number of the call that issued it."""

    template: str
    category_module: str
    category_name: str
    origin: str


class TaskResult(NamedTuple):
    """The return value and the distinct warnings of the task at `task_index`."""

    task_index: int
    arrays: Arrays
    warning_records: list[WarningRecord]


@dataclass
class Task:
    """The call `function(data, argument)`. With `is_parallel`, other tasks run concurrently."""

    index: int
    function: Callable[[Any, Any], Arrays]
    argument: Any
    is_parallel: bool
    warning_records: dict[WarningRecord, None] = field(default_factory=dict)  # An ordered set

    def run(self, data: Any) -> TaskResult:
        """Call `function` with single-threaded libraries, so that the result is independent of the backend."""
        token = CURRENT_TASK.set(self)
        try:
            with _WARNING_CAPTURE, limit_all_threads():
                values = call_with_cpu_fallback(lambda: self.function(data, self.argument))
                arrays = {name: np.asarray(value) for name, value in values.items()}
        finally:
            CURRENT_TASK.reset(token)
        names = [name for name, array in arrays.items() if array.dtype.hasobject]
        if names:
            raise TypeError(f"A task returned objects as {format_names(names)}. Return numbers or fixed-width strings.")
        return TaskResult(self.index, arrays, list(self.warning_records))


@contextmanager
def _capture_warnings() -> Iterator[None]:
    """Add each warning that is not ignored to the current task. `catch_warnings(record=True)` is not thread-safe."""
    show_warning = warnings.showwarning

    def record_warning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        task = CURRENT_TASK.get()
        if task is None:
            show_warning(message, category, *args, **kwargs)
            return
        # The location in `args` depends on `stacklevel`, and is the same for all calls of `warn`.
        stack = ((frame.f_globals.get("__name__"), line) for frame, line in traceback.walk_stack(sys._getframe(1)))
        origin = next(f"{name}:{line}" for name, line in stack if name not in _WARNING_MODULES)
        record = WarningRecord(get_template(message), category.__module__, category.__name__, origin)
        task.warning_records[record] = None

    with warnings.catch_warnings():
        filters: Any = warnings.filters
        filters[:] = [(action if action == "ignore" else "always", *criteria) for action, *criteria in filters]
        warnings.simplefilter("always", append=True)
        warnings.showwarning = record_warning
        yield


_WARNING_CAPTURE = SharedContext(_capture_warnings)


def reissue_warnings(records: Iterable[WarningRecord], issued: dict[str, str]) -> None:
    """Issue the records whose template is not in `issued`, which maps templates to origins and is updated."""
    outer_task = CURRENT_TASK.get()
    if outer_task is not None:
        outer_task.warning_records.update(dict.fromkeys(records))  # Issuing them here would replace their origins.
        return
    counts = Counter(issued.values())
    for template, category_module, category_name, origin in records:
        if template in issued or counts[origin] == MAX_WARNINGS_PER_ORIGIN:
            continue
        issued[template] = origin
        counts[origin] += 1
        if counts[origin] == MAX_WARNINGS_PER_ORIGIN:
            template += " Further warnings like this one are not shown."
        category = getattr(sys.modules.get(category_module), category_name, None)
        if category is not InputWarning and isinstance(category, type) and issubclass(category, Warning):
            warnings.warn(template, category, stacklevel=3)
        else:
            warn(template)
