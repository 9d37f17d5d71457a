"""Thread limits for BLAS, OpenMP and torch.

Their thread pools spin-wait between calls, so on small matrices two threads take twice as long as one. The pool size
also sets the order of summation, and therefore the rounding.
"""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_THREAD_STATE = threading.local()


class SharedContext:
    """A reference-counted context for process-wide state: the first thread enters it, and the last thread exits it."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make_context = make_context
        self._lock = threading.Lock()
        self._exit_stack = ExitStack()
        self._reference_count = 0

    def __enter__(self) -> Any:
        with self._lock:
            if self._reference_count == 0:
                self._value = self._exit_stack.enter_context(self._make_context())
            self._reference_count += 1
            return self._value

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._exit_stack.close()


@lru_cache(maxsize=1)
def _get_controller(n_modules: int) -> ThreadpoolController:
    """Scan the loaded libraries. That takes milliseconds, so it is repeated only when `n_modules` changes."""
    return ThreadpoolController()


def _limit_threads(user_api: str) -> Any:
    return _get_controller(len(sys.modules)).select(user_api=user_api).limit(limits=1)


def _call_in_new_thread(function: Callable[..., Any], *args: Any) -> Any:
    """Change thread limits from a temporary thread, so that only the process-wide limits are affected."""
    # Recent versions of threadpoolctl ignore every thread except the first that set a limit.
    if hasattr(OpenBLASController, "clear_controlling_thread"):
        OpenBLASController.clear_controlling_thread(force=True)
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *args).result()


def _limit_process_blas() -> ExitStack:
    exit_stack = ExitStack()
    exit_stack.callback(_call_in_new_thread, _call_in_new_thread(_limit_threads, "blas").restore_original_limits)
    return exit_stack


_PROCESS_BLAS_LIMIT = SharedContext(_limit_process_blas)
_ORIGINAL_TORCH_THREADS = SharedContext(lambda: nullcontext(sys.modules["torch"].get_num_threads()))


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide in some libraries, and thread-local in others."""
    with _PROCESS_BLAS_LIMIT, _limit_threads("blas"):
        yield


@contextmanager
def limit_all_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP and torch to one thread, without importing torch."""
    if hasattr(_THREAD_STATE, "limits"):
        yield
        return
    with limit_blas_threads(), ExitStack() as _THREAD_STATE.limits:
        try:
            _set_thread_local_limits(_THREAD_STATE.limits)
            yield
        finally:
            del _THREAD_STATE.limits


@contextmanager
def suspend_thread_limits() -> Iterator[None]:
    """Suspend the thread-local limits while torch is imported and reads its default, then apply them to torch too."""
    if not hasattr(_THREAD_STATE, "limits"):
        yield
        return
    _THREAD_STATE.limits.close()
    try:
        yield
    finally:
        _set_thread_local_limits(_THREAD_STATE.limits)


def _set_thread_local_limits(limits: ExitStack) -> None:
    if sys.modules.get("torch"):
        torch = importlib.import_module("torch")  # Blocks until a concurrent import has finished.
        # A thread's first call resets its count to the last that any thread set. That call must therefore precede the
        # limit, and its return value may be another thread's limit.
        torch.get_num_threads()
        limits.callback(torch.set_num_threads, limits.enter_context(_ORIGINAL_TORCH_THREADS))
        torch.set_num_threads(1)
    limits.enter_context(_limit_threads("openmp"))
