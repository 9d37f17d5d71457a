"""Checks that refuse a computation which cannot fit in memory, before it starts.

An estimate is a lower bound, so nothing that would fit is refused. Free memory never selects an algorithm, so results
do not depend on the machine.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from omicsint._errors import UserMessage

MAX_UNCHECKED_BYTES = 2**24
"""The allocator may hold this much free memory inside the process, where the system counts it as used."""
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For cgroups v2 and v1, by controller: the limit file, the usage file, and the key prefix in `memory.stat`."""


class InsufficientMemoryError(UserMessage, MemoryError):
    """A computation needs more memory than the process can allocate."""


def check_memory(n_bytes: float, work: str, remedy: str) -> None:
    """Refuse `work`, such as "Loading 'rna'", with the hint `remedy` if `n_bytes` more cannot be allocated."""
    if n_bytes > MAX_UNCHECKED_BYTES:
        free_bytes, limit_description = get_free_memory()
        if n_bytes > free_bytes:
            problem = f"{work} needs at least {_format_bytes(n_bytes)} more memory, and {_format_bytes(free_bytes)}"
            raise InsufficientMemoryError(f"{problem} is free {limit_description}.", remedy)


@contextmanager
def translate_memory_errors(work: str, remedy: str) -> Iterator[None]:
    """Report a failed allocation, which is a RuntimeError in torch, with `work` and the hint `remedy`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, UserMessage) or (isinstance(error, RuntimeError) and "CPUAllocator" not in str(error)):
            raise
        raise InsufficientMemoryError(f"{work} ran out of memory.", remedy) from error


def get_free_memory(*, swap: bool = True) -> tuple[int, str]:
    """Return the number of bytes that the process can still allocate, and a description of the tightest limit."""
    process = psutil.Process()
    usage = process.memory_info()
    if sys.platform != "linux":  # Other systems compress memory and grow their swap, so `available` is no bound.
        return max(psutil.virtual_memory().total - usage.rss, 0), "on this machine"
    free_swap = psutil.swap_memory().free if swap else 0
    bounds = [(psutil.virtual_memory().available + free_swap, "on this machine")]
    bounds += [(free + free_swap, "under the limit of this job or container") for free in _iter_cgroup_free_bytes()]
    for resource, used_bytes, flag in (psutil.RLIMIT_AS, usage.vms, "v"), (psutil.RLIMIT_DATA, usage.data, "d"):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            bounds.append((soft_limit - used_bytes, f"under `ulimit -{flag}`"))
    free_bytes, limit_description = min(bounds)
    return max(free_bytes, 0), limit_description


def _iter_cgroup_free_bytes(root: Path = Path("/")) -> Iterator[int]:
    """Yield the free bytes of the process's cgroup and of each ancestor, counting the reclaimable page cache."""
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controller, cgroup in (line.split(":", 2) for line in lines):
        if controller in _CGROUP_FILES:
            limit_file, usage_file, prefix = _CGROUP_FILES[controller]
            cgroup_path = Path(cgroup.lstrip("/"))
            for level in cgroup_path, *cgroup_path.parents:
                directory = root / "sys/fs/cgroup" / controller / level
                with suppress(OSError, ValueError, KeyError):  # Not mounted, or "max" for no limit.
                    free_bytes = int((directory / limit_file).read_text()) - int((directory / usage_file).read_text())
                    stat = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
                    yield free_bytes + int(stat[f"{prefix}active_file"]) + int(stat[f"{prefix}inactive_file"])


def _format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
