"""Time and memory measurements, and the Markdown rows in which the scripts print them."""

import resource
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Timing(NamedTuple):
    """The wall time of a call, and the CPU time that this process spent on it."""

    wall_seconds: float
    cpu_seconds: float


def time_call(function: Callable[[], object]) -> Timing:
    """Call `function` once, and return its wall and CPU time."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    function()
    return Timing(time.perf_counter() - wall_start, time.process_time() - cpu_start)


def get_peak_rss_bytes() -> int:
    """Return the peak resident set size of this process. `ru_maxrss` is in bytes on macOS and in KiB on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def format_row(*entries: object) -> str:
    """Return a row of a Markdown table."""
    return f"| {' | '.join(map(str, entries))} |"


def format_header(*columns: str) -> str:
    """Return the header row and the delimiter row of a Markdown table."""
    return f"{format_row(*columns)}\n{'|---' * len(columns)}|"


def print_row(*entries: object) -> None:
    print(format_row(*entries), flush=True)


def print_header(*columns: str) -> None:
    print(format_header(*columns), flush=True)
