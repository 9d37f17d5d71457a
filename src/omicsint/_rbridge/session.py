"""Calls into R, one at a time, which return its value, errors, warnings and console output to Python.

Values are converted on rpy2's low-level interface. rpy2's converters are global state, and are neither read nor set.
"""

import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from omicsint._errors import DependencyError, ExecutionError, warn
from omicsint._rbridge.startup import PYTHON_ENGINE_HINT, forward_interrupts, start_r

_LOCK = threading.Lock()
_WRAPPER_SOURCE = files("omicsint._rbridge").joinpath("call_wrapper.R").read_text(encoding="utf-8")
_INSTALL_COMMANDS = {
    "RMKL": 'remotes::install_github("cwilso6/RMKL")',
    "mixKernel": 'BiocManager::install("mixKernel")',
}


class RResponse(NamedTuple):
    """The result of `call_r`."""

    value: Any
    console_output: str  # The first distinct lines
    versions: dict[str, str]  # Of R, rpy2 and the loaded packages
    seconds: float  # Inside the R function, without start-up or conversion


def call_r(
    source: str,
    arguments: Mapping[str, Any],
    *,
    packages: Sequence[str] = (),
    name: str = "The call",
    hint: str = "Use engine='python'.",
) -> RResponse:
    """Call the R function whose code is `source` with the named `arguments`. It sees only R's base environment.

    `packages` are loaded, but not attached. If R, rpy2 or one of them does not load, a `DependencyError` is raised.
    If the function fails, the `ExecutionError` refers to it as `name`, and has `hint`.
    """
    with _LOCK:
        rinterface = start_r()
        # rpy2 takes its own lock to free R objects, which the garbage collector may do from any thread.
        with rinterface.openrlib.rlock, forward_interrupts(rinterface):
            response = _evaluate_source(rinterface, source, arguments, packages)
    if "interrupted" in response:
        raise KeyboardInterrupt
    versions = {package: number for package, (number,) in response["versions"].items()} | {"rpy2": version("rpy2")}
    if "loading_package" in response:
        (package,) = response["loading_package"]
        command = _INSTALL_COMMANDS.get(package, f'install.packages("{package}")')
        problem = f"The R engine needs the R package {package}, which R {versions['R']} cannot load"
        raise DependencyError(f"{problem} ({response['error'][0]}).", f"In R, run `{command}`. {PYTHON_ENGINE_HINT}")
    if "error" in response:
        details = "".join(f" It warned: {text}." for text in response["warnings"])
        raise ExecutionError(f"{name} failed in R: {response['error'][0].strip()}.{details}", hint)
    for text in response["warnings"]:
        warn(f"{name} warned in R: {text}")
    return RResponse(response.get("value"), "\n".join(response["console_output"]), versions, response["seconds"].item())


def require_package(package: str) -> None:
    """Raise a `DependencyError` unless R, rpy2 and the R package `package` all load."""
    call_r("function() NULL", {}, packages=[package])


def _evaluate_source(rinterface: Any, source: str, arguments: Mapping[str, Any], packages: Sequence[str]) -> Any:
    base = rinterface.baseenv
    wrapper, routine = (base["eval"](rinterface.parse(code), base) for code in (_WRAPPER_SOURCE, source))
    response = wrapper(routine, _convert_to_r(rinterface, arguments), _convert_to_r(rinterface, list(packages)))
    return _convert_from_r(rinterface, response)


def _convert_to_r(rinterface: Any, value: Any) -> Any:
    """Convert a string, a mapping, a list, or else numbers, which become doubles with the same shape."""
    if isinstance(value, str):
        return rinterface.StrSexpVector([value])
    if isinstance(value, Mapping):
        named_list = _convert_to_r(rinterface, list(value.values()))
        named_list.names = rinterface.StrSexpVector(list(value))
        return named_list
    if isinstance(value, list):
        return rinterface.ListSexpVector([_convert_to_r(rinterface, item) for item in value])
    array = np.asarray(value, dtype=np.float64)
    vector = rinterface.FloatSexpVector.from_memoryview(array.ravel(order="F").data)
    if array.ndim > 1:
        vector.do_slot_assign("dim", rinterface.IntSexpVector(array.shape))
    return vector


def _convert_from_r(rinterface: Any, value: Any) -> Any:
    """Copy an R value out of R's memory.

    Doubles, integers and logicals all become float arrays, in which NA is NaN. Strings and factors become lists,
    in which NA is None. A list becomes a dict if it has names, and NULL becomes None.
    """
    base = rinterface.baseenv
    types = rinterface.RTYPES
    if value.typeof == types.NILSXP:
        return None
    if value.typeof == types.VECSXP:
        items = [_convert_from_r(rinterface, item) for item in value]
        names = _convert_from_r(rinterface, base["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    if value.typeof == types.STRSXP or "factor" in value.rclass:
        return [None if text is rinterface.NA_Character else text for text in base["as.character"](value)]
    if value.typeof not in (types.REALSXP, types.INTSXP, types.LGLSXP):
        raise TypeError(f"R returned a {value.rclass[0]}, which cannot be converted. Return numbers, strings or lists.")
    doubles = base["as.double"](value)
    array = np.array(doubles.memoryview(), dtype=np.float64) if len(doubles) else np.empty(0)
    array[np.isnan(array)] = np.nan  # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
    shape = _convert_from_r(rinterface, base["dim"](value))
    return array if shape is None else array.reshape(shape.astype(int), order="F")
