"""`omicsint doctor`. Loading R or torch can crash or hang, so a subprocess runs this module for those checks."""

import json
import os
import platform
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from omicsint._frontends.cli.console import Console, SignalHandler
from omicsint._frontends.cli.errors import ExitCode

TIMEOUT_SECONDS = 120
RESULT_PREFIX = "omicsint-probe "
"""Distinguishes the subprocess's results from whatever R prints."""
CRASH_HINTS = {
    "torch": "Run `pip install --force-reinstall torch`.",
    "GPU": "Update the NVIDIA driver, or set CUDA_VISIBLE_DEVICES to nothing to use the CPU.",
    "rpy2": "Run `pip install --force-reinstall --no-cache-dir rpy2`; for R 4.2, ask for rpy2==3.5.17.",
    "RMKL": "Install it again in this R.",
    "mixKernel": "Install it again in this R.",
}

CheckResult = tuple[str, bool, str]
"""The component's name, whether it works, and its version or a hint."""


def run_command(options: Namespace, console: Console, signals: SignalHandler) -> ExitCode:
    """Print the result of each check, and return `ExitCode.OK` if torch and those in --require passed."""
    from joblib import cpu_count

    from omicsint._runtime.memory import get_free_memory

    console.print_result(f"omicsint {version('omicsint')} on Python {platform.python_version()} ({sys.executable})")
    console.print_result(f"Cores: {cpu_count()}. Free memory: {get_free_memory()[0] / 1e9:.1f} GB.")
    exit_code = ExitCode.OK
    for name, is_working, detail in _iter_check_results():
        is_required = name.lower() in ("torch", *options.require)
        console.print_result(f"{name:<10} {'ok' if is_working else 'FAILED' if is_required else 'no':<7} {detail}")
        if is_required and not is_working:
            exit_code = ExitCode.RESOURCE_ERROR
    if exit_code == ExitCode.OK:
        console.print_result("Ready. A GPU is optional, and only the methods whose names end in _r need R.")
    return exit_code


def _iter_check_results() -> Iterator[CheckResult]:
    yield from _run_checks("torch", "GPU")
    has_r, detail = _check_r()
    yield "R", has_r, detail
    names = ("rpy2", "RMKL", "mixKernel")
    yield from _run_checks(*names) if has_r else ((name, False, "Not checked: it needs R.") for name in names)


def _run_checks(*names: str) -> Iterator[CheckResult]:
    """Run checks that all depend on the first in a subprocess. After a crash, a new one runs those that remain."""
    results: dict[str, tuple[bool, str]] = {}
    for index, name in enumerate(names):
        if index and not results[names[0]][0]:
            results[name] = False, f"Not checked: it needs {names[0]}."
        elif name not in results:
            output, failure = _run_subprocess([sys.executable, "-P", "-m", __name__, *names[index:]])
            lines = [line.removeprefix(RESULT_PREFIX) for line in output.splitlines() if line.startswith(RESULT_PREFIX)]
            results |= {checked: (is_working, detail) for checked, is_working, detail in map(json.loads, lines)}
            for crashed in [pending for pending in names if pending not in results][:1]:
                results[crashed] = False, f"The check {failure or 'gave no result'}. {CRASH_HINTS[crashed]}"
        yield name, *results[name]


def _run_subprocess(command: list[str]) -> tuple[str, str]:
    """Return the standard output of `command`, and a description of its failure, which is empty on success."""
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as error:
        return (error.stdout or b"").decode(errors="replace"), f"did not finish in {TIMEOUT_SECONDS} seconds"
    except OSError as error:
        return "", f"cannot be started ({error.strerror})"
    code = process.returncode
    last_line = "".join(f": {line}" for line in process.stderr.decode(errors="replace").strip().splitlines()[-1:])
    failure = f"crashed (signal {-code}{last_line})" if code < 0 else f"failed (code {code}{last_line})"
    return process.stdout.decode(errors="replace"), failure if code else ""


def _check_r() -> tuple[bool, str]:
    """Start the R executable that rpy2 would use."""
    r_home = os.environ.get("R_HOME")
    executable = shutil.which("R", path=Path(r_home) / "bin" if r_home else None)
    if executable is None and r_home:
        return False, f"R_HOME is {r_home!r}, which holds no R. Unset it, or set it to the output of `R RHOME`."
    if executable is None:
        return False, "Not found. Install R and put it on PATH, or set R_HOME."
    flags = ["--no-echo", "--no-save", "--no-restore"]
    output, failure = _run_subprocess([executable, *flags, "-e", "cat(R.version.string)"])
    if failure:
        return False, f"{executable} {failure}. Check your .Rprofile, or reinstall R."
    return True, output.strip().rpartition("\n")[2] + f", {executable}"


def _check_torch() -> tuple[bool, str]:
    from omicsint._nn.device import choose_device

    choose_device("cpu")
    return True, version("torch")


def _check_gpu() -> tuple[bool, str]:
    import torch

    if torch.cuda.is_available():
        identity = torch.eye(2, dtype=torch.float64, device="cuda")
        (identity @ identity).cpu()  # A GPU can be visible although this build does not support its architecture.
        return True, f"{torch.cuda.get_device_name()}, {torch.cuda.mem_get_info()[0] / 1e9:.0f} GB free"
    if not shutil.which("nvidia-smi"):
        return False, "No NVIDIA driver was found, so fits use the CPU. Apple's GPUs lack the float64 that they need."
    if torch.version.cuda is None:
        return False, "There is an NVIDIA driver, but this torch is built for the CPU. Install a CUDA build of torch."
    return False, f"torch sees no GPU. Check CUDA_VISIBLE_DEVICES, and that the driver has CUDA {torch.version.cuda}."


def _check_r_package(name: str) -> tuple[bool, str]:
    from omicsint._rbridge.session import call_r
    from omicsint._rbridge.startup import PYTHON_ENGINE_HINT

    try:
        versions = call_r("function() NULL", {}, packages=[] if name == "rpy2" else [name]).versions
    except ImportError as error:
        return False, str(error).removesuffix(PYTHON_ENGINE_HINT).strip()
    return True, f"{versions[name]}, with R {versions['R']}"


def _print_check_result(name: str) -> None:
    check = {"torch": _check_torch, "GPU": _check_gpu}.get(name, lambda: _check_r_package(name))
    try:
        is_working, detail = check()
    except Exception as error:
        is_working = False
        detail = f"{type(error).__name__}: {error}. Install it again."
    print(f"\n{RESULT_PREFIX}{json.dumps([name, is_working, ' '.join(detail.split())])}", flush=True)


if __name__ == "__main__":
    for component in sys.argv[1:]:
        _print_check_result(component)
