"""The array library and the device on which the engine computes."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from array_api_compat import array_namespace

from omicsint._errors import UserMessage, warn

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. The arguments of one call are all of one kind."""
_T = TypeVar("_T")
HOST_CHUNK_ENTRIES = 2**20
DEVICE_CHUNK_ENTRIES = 2**26


@dataclass(frozen=True)
class ArrayBackend:
    """NumPy if `device` is None, and otherwise torch on that device."""

    device: Any = None

    def asarray(self, array: Array) -> Array:
        """Return `array`, of any backend, on this one in the same dtype."""
        if self.device is None:
            return to_numpy(array)
        import torch

        is_numpy = isinstance(array, np.ndarray)
        return torch.as_tensor(np.require(array, requirements=["C", "W"]) if is_numpy else array, device=self.device)


HOST = ArrayBackend()


def get_backend(array: Array) -> ArrayBackend:
    """Return the backend that holds `array`."""
    return ArrayBackend(None if isinstance(array, np.ndarray) else array.device)


def get_namespace(array: Array) -> Any:
    """Return the array API functions for `array`. NumPy has its own, which are faster than their wrappers."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    """Return `array` on the host."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def clip_in_place(values: Array, low: Array, high: Array) -> Array:
    """Clip `values` to arrays of bounds, and keep NaN. `numpy.clip` takes several times as long with such bounds."""
    xp = get_namespace(values)
    xp.maximum(values, low, out=values)
    return xp.minimum(values, high, out=values)


def select_smallest(values: Array, count: int) -> Array:
    """Return the `count` smallest entries of each column, in increasing order."""
    if isinstance(values, np.ndarray):
        return np.sort(np.partition(values, count - 1, axis=0)[:count], axis=0)
    return values.topk(count, dim=0, largest=False).values


def iter_column_chunks(values: Array) -> Iterator[tuple[slice, Array]]:
    """Yield slices of the columns and their entries in at least float32: as many as suit a CPU's cache, or a GPU."""
    xp = get_namespace(values)
    n_entries = HOST_CHUNK_ENTRIES if xp is np else DEVICE_CHUNK_ENTRIES
    step = max(n_entries // max(len(values), 1), 512)
    for start in range(0, values.shape[1], step):
        columns = slice(start, start + step)
        if values.dtype == np.float16:
            yield columns, _widen_float16(values[:, columns])
        else:
            yield columns, xp.astype(values[:, columns], xp.result_type(values.dtype, xp.float32), copy=False)


def _widen_float16(values: np.ndarray) -> np.ndarray:
    """Convert finite float16 `values` to float32 exactly, five times as fast as NumPy's cast, which is not vectorised.

    The bits are shifted into position, the copies of the sign are cleared, and a product corrects the exponent's bias.
    """
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000
    return np.multiply(bits.view(np.float32), np.float32(2.0**112), out=bits.view(np.float32))


@dataclass
class AutoDeviceState:
    """Whether `device="auto"` has chosen a GPU during a call, and whether it may still do so."""

    has_chosen_gpu: bool = False
    allows_gpu: bool = True


AUTO_DEVICE_STATE: ContextVar[AutoDeviceState | None] = ContextVar("auto_device_state", default=None)


def call_with_cpu_fallback(function: Callable[[], _T]) -> _T:
    """Call `function`. If torch fails after `device="auto"` has chosen a GPU, warn and call it again on the CPU."""
    if AUTO_DEVICE_STATE.get() is not None:
        return function()
    state = AutoDeviceState()
    token = AUTO_DEVICE_STATE.set(state)
    try:
        try:
            return function()
        except RuntimeError as error:
            if not state.has_chosen_gpu or isinstance(error, UserMessage):
                raise
            warn(f"The GPU failed, so the CPU is used. torch reported: {error}")
        state.allows_gpu = False
        return function()
    finally:
        AUTO_DEVICE_STATE.reset(token)
