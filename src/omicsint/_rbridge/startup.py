"""Locating and starting R through rpy2, with installation hints, and preserving the handling of SIGINT."""

import ctypes
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

from omicsint._errors import DependencyError, ExecutionError

PYTHON_ENGINE_HINT = "Or use engine='python', which needs no R."


def start_r() -> Any:
    """Return `rpy2.rinterface` with R running. The caller holds the bridge's lock."""
    rinterface = _import_rinterface()
    if _is_r_host() and threading.current_thread() is not threading.main_thread():
        raise ExecutionError(
            "engine='r' was called from a Python thread inside an R session, which would terminate that session.",
            "Call it from the main thread, use worker processes instead of threads, or use engine='python'.",
        )
    _initialize_r()
    return rinterface


@cache
def _is_r_host() -> bool:
    """Return whether Python runs inside R, as under reticulate. The first call must precede `_initialize_r`."""
    rinterface = _import_rinterface()
    is_running = rinterface.openrlib.rlib.R_NilValue != rinterface.openrlib.ffi.NULL
    embedded = rinterface.embedded
    return bool((is_running and not embedded.isinitialized()) or embedded.is_r_externally_initialized())


@cache
def _import_rinterface() -> Any:
    r_home = os.environ.get("R_HOME")
    if r_home and not (Path(r_home) / "library" / "base").is_dir():
        hint = f"Unset it, or set it to the output of `R RHOME`. {PYTHON_ENGINE_HINT}"
        raise DependencyError(f"The R engine needs R, but R_HOME is {r_home!r}, which holds no R.", hint)
    if not r_home and shutil.which("R") is None and os.name != "nt":  # On Windows, rpy2 also reads the registry.
        hint = "Install R and put it on PATH, or set R_HOME; then run `pip install 'omicsint[r]'`."
        raise DependencyError("The R engine needs R, which was not found.", f"{hint} {PYTHON_ENGINE_HINT}")
    if find_spec("rpy2") is None:
        hint = "Run `pip install 'omicsint[r]'`; for an older R, such as 4.2, run `pip install rpy2==3.5.17`."
        raise DependencyError("The R engine needs rpy2, which is not installed.", f"{hint} {PYTHON_ENGINE_HINT}")
    with _translate_load_errors():
        return import_module("rpy2.rinterface")


@cache
def _initialize_r() -> None:
    rinterface = _import_rinterface()
    if not rinterface.embedded.isinitialized():
        environment = dict(os.environ)
        try:
            with _translate_load_errors(), _preserve_sigint_handler():
                rinterface.initr()
        finally:  # Restore what rpy2 overwrote. R still needs the variables that it added, except the loader's path.
            os.environ.pop("LD_LIBRARY_PATH", None)
            os.environ.update(environment)


@contextmanager
def _translate_load_errors() -> Iterator[None]:
    """Report any failure of rpy2 to load as a `DependencyError`. Its warnings concern changes that are undone."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="rpy2")
            yield
    except Exception as error:  # An rpy2 that is too new for R raises ffi.error, which is not an ImportError.
        raise DependencyError(
            f"The R engine found rpy2, but it cannot load this R ({type(error).__name__}: {error}).",
            "Build an rpy2 that matches R: for an older R, such as 4.2, run `pip install --force-reinstall "
            f"--no-cache-dir rpy2==3.5.17`. `python -m rpy2.situation` shows which R it finds. {PYTHON_ENGINE_HINT}",
        ) from error


@contextmanager
def _preserve_sigint_handler() -> Iterator[None]:
    """Restore the SIGINT handler on exit. One that a host R installed is visible only through the C API."""
    get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
    python_handler = signal.getsignal(signal.SIGINT)
    c_handler = get_handler(signal.SIGINT)
    try:
        yield
    finally:
        if python_handler is not None and signal.getsignal(signal.SIGINT) is not python_handler:
            signal.signal(signal.SIGINT, python_handler)
        if get_handler(signal.SIGINT) != c_handler:
            set_handler(signal.SIGINT, c_handler)


@contextmanager
def forward_interrupts(rinterface: Any) -> Iterator[None]:
    """Interrupt R when Python's SIGINT handler raises, and raise that exception once R has stopped.

    While R computes, the handler runs inside a callback from C, where its exception would be printed and discarded.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    library = rinterface.openrlib.rlib
    flag_name = "R_interrupts_pending" if hasattr(library, "R_interrupts_pending") else "UserBreak"  # Windows
    exceptions: list[BaseException] = []

    def handle_sigint(signal_number: int, frame: FrameType | None) -> None:
        try:
            handler(signal_number, frame)
        except BaseException as exception:
            exceptions.append(exception)
            setattr(library, flag_name, 1)

    try:
        with _preserve_sigint_handler():
            signal.signal(signal.SIGINT, handle_sigint)
            yield
    finally:
        if exceptions:
            setattr(library, flag_name, 0)
            raise exceptions[0] from None
