"""Importing torch and choosing its device. Call `choose_device` before importing any module that imports torch."""

import ctypes
import importlib
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from omicsint._errors import InputError
from omicsint._runtime.backend import AUTO_DEVICE_STATE, HOST, ArrayBackend, AutoDeviceState
from omicsint._runtime.threads import suspend_thread_limits

if TYPE_CHECKING:
    import torch

MIN_GPU_ENTRIES = 2**25
"""A CPU fits a smaller matrix in about the time that it takes to import torch and start a GPU."""


def choose_device(name: str) -> "torch.device":
    """Resolve "auto", "cpu", "cuda" or "cuda:N". Apple's GPUs lack the float64 that the objective needs."""
    with suspend_thread_limits():
        torch_module = _import_torch()
    gpu_count = torch_module.cuda.device_count() if torch_module.cuda.is_available() else 0
    choices = ["auto", "cpu", *(["cuda"] if gpu_count else []), *(f"cuda:{index}" for index in range(gpu_count))]
    if name not in choices:
        raise InputError.from_value("device", name, f"On this machine, choose from {', '.join(map(repr, choices))}.")
    if name == "auto":
        state = AUTO_DEVICE_STATE.get() or AutoDeviceState()
        state.has_chosen_gpu = bool(gpu_count) and state.allows_gpu
        name = "cuda" if state.has_chosen_gpu else "cpu"
    return torch_module.device(name)


def choose_backend(name: str, n_entries: int) -> ArrayBackend:
    """Return the engine's backend for a matrix of `n_entries`. Under "auto", a small one does not import torch."""
    if name == "cpu" or (name == "auto" and n_entries < MIN_GPU_ENTRIES):
        return HOST
    device = choose_device(name)
    return ArrayBackend(None if device.type == "cpu" else device)


def choose_prediction_backend(name: str, n_entries: int) -> ArrayBackend:
    """Return the device only for a large matrix, and if this process uses a GPU already: prediction needs no torch."""
    torch_module = sys.modules.get("torch")
    if n_entries < MIN_GPU_ENTRIES or torch_module is None or not torch_module.cuda.is_initialized():
        return HOST
    try:
        return choose_backend(name, n_entries)
    except InputError:  # The model was fitted on a machine with more GPUs.
        return HOST


def _import_torch() -> ModuleType:
    """Import torch so that it binds to its bundled BLAS.

    R loads its BLAS into the global symbol namespace. torch's batched matrix products would bind to that one, and a
    recent OpenBLAS crashes on them.
    """
    if "torch" in sys.modules or sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "cblas_dgemm_batch"):
        return importlib.import_module("torch")
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        return importlib.import_module("torch")
    finally:
        sys.setdlopenflags(flags)
