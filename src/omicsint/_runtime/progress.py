"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 3


def make_progress_bar(description: str, enabled: bool, iterable: Iterable[Any] | None = None, **counts: Any) -> tqdm:
    """Return a bar that appears after `DELAY_SECONDS`, on a terminal or in a notebook only.

    A log file would keep every redraw as a line. `counts` are tqdm's `total` and `initial`.
    """
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    # With disable=None, tqdm draws only if its stream is a terminal.
    disable = True if not enabled else False if is_notebook else None
    return tqdm(iterable, description, delay=DELAY_SECONDS, leave=False, disable=disable, **counts)
