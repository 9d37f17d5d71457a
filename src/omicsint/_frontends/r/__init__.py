"""The Python side of the R package, which reaches it only through `call_function`.

R holds no Python object between calls. A cohort is transferred as matrices and a table, and a result as tables for R
and as bytes from which its slots are restored. The two packages must agree in major and minor version.
"""

import atexit
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import omicsint as oi
from omicsint import _rbridge
from omicsint._frontends.r import conversion, tools
from omicsint._io.mudata.editing import suppress_mudata_warnings
from omicsint._nn.device import choose_device


def call_function(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Call one of `FUNCTIONS`. Return its `value` or its `error`, and its distinct `warnings`."""
    reply: dict[str, Any] = {}
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
        try:
            with suppress_mudata_warnings():
                reply["value"] = FUNCTIONS[name](**(arguments or {}))
        except Exception as error:
            details = {"python_class": type(error).__name__, "python_traceback": traceback.format_exc()}
            reply["error"] = conversion.condition_to_r(error) | details
    distinct_warnings: dict[str, Any] = {str(record.message): record.message for record in records}
    return reply | {"warnings": list(map(conversion.condition_to_r, distinct_warnings.values()))}


def check_dependencies() -> dict[str, list[Any]]:
    """Return, for each dependency that only some methods need, whether it loads, and its version or the error."""
    results: dict[str, list[Any]] = {}
    for name in "torch", "rpy2", "RMKL", "mixKernel":
        try:
            if name == "torch":
                detail = f"{version(name)}, on the {'CPU' if choose_device('auto').type == 'cpu' else 'GPU'}"
            else:
                _rbridge.require_package("stats" if name == "rpy2" else name)
                detail = version(name) if name == "rpy2" else "loads"
            results[name] = [True, detail]
        except (ImportError, OSError) as error:
            results[name] = [False, str(error)]
    return results


def stop_workers() -> None:
    """Stop joblib's workers and run the exit handlers. R exits without either, and the workers would outlive it."""
    executor = getattr(sys.modules.get("joblib.externals.loky.reusable_executor"), "_executor", None)
    if executor is not None:
        executor.terminate()
        atexit._run_exitfuncs()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "check_dependencies": check_dependencies,
    "read_cohort": tools.read_cohort,
    "run_tool": tools.run_tool,
    "predict": tools.predict,
    "save_plot": tools.save_plot,
    "write_report": tools.write_report,
    "write_h5mu": tools.write_h5mu,
    "load_model": lambda path: conversion.model_to_r(oi.load_model(path)),
    "save_model": lambda model, path: oi.save_model(conversion.model_from_r(model), path),
}
