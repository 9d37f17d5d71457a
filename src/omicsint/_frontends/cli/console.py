"""The command's terminal: results on stdout, progress and problems on stderr, and termination signals."""

import os
import re
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TextIO

from omicsint._errors import format_template, get_template
from omicsint._frontends.cli.errors import ExitCode, classify_error, format_cli_ref

DEVELOPER_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning, ImportWarning)
TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Console:
    """The output streams. With `quiet`, only problems are printed."""

    def __init__(self, *, quiet: bool) -> None:
        self.quiet = quiet
        self._start_time = time.monotonic()
        self._printed_problems: set[str] = set()

    def print_result(self, text: str) -> None:
        """Print `text` on stdout."""
        if not self.quiet:
            _write_lines(sys.stdout, text.splitlines())

    def print_progress(self, text: str) -> None:
        """Print the elapsed time and the stage that starts."""
        minutes, seconds = divmod(int(time.monotonic() - self._start_time), 60)
        if not self.quiet:
            _write_lines(sys.stderr, [f"[{minutes}:{seconds:02}] {text}"])

    def print_problem(self, severity: str, message: str) -> None:
        """Print `message` as one line, unless that line has been printed already."""
        line = f"omicsint: {severity}: {' '.join(message.splitlines())}"
        if line not in self._printed_problems:
            self._printed_problems.add(line)
            _write_lines(sys.stderr, [line])

    def print_error(self, error: Exception, prefix: str = "") -> ExitCode:
        """Print an error, with its traceback if it is a bug, and return its exit code."""
        exit_code, message = classify_error(error)
        if exit_code == ExitCode.BUG:
            traceback.print_exception(error)
        self.print_problem("error", prefix + message)
        return exit_code

    @contextmanager
    def redirect_warnings(self) -> Iterator[None]:
        """Print warnings as problems, without their source lines, and ignore `DEVELOPER_WARNINGS`."""
        with warnings.catch_warnings(action="always"):
            for category in DEVELOPER_WARNINGS:
                warnings.simplefilter("ignore", category)
            # Modalities may share feature names.
            warnings.filterwarnings("ignore", "var_names are not unique|Cannot join columns with the same name")
            warnings.showwarning = self._print_warning
            yield

    def _print_warning(self, message: Any, *args: Any, **kwargs: Any) -> None:
        self.print_problem("warning", format_template(get_template(message), format_cli_ref))


def _write_lines(stream: TextIO, lines: list[str]) -> None:
    """Write lines with control and unencodable characters escaped. A closed pipe does not stop the command."""
    text = "".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "wb") as null_device:  # noqa: PTH123
            os.dup2(null_device.fileno(), stream.fileno())


class SignalHandler:
    """A context in which `TERMINATION_SIGNALS` raise KeyboardInterrupt, which removes temporary files and workers."""

    received_signal = 0
    _is_ignoring = False

    def __enter__(self) -> Self:
        # A signal that the parent process ignores, as nohup does, stays ignored.
        numbers = [number for number in TERMINATION_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        numbers = numbers if threading.current_thread() is threading.main_thread() else []
        self._previous_handlers = {number: signal.signal(number, self._handle_signal) for number in numbers}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def _handle_signal(self, number: int, frame: Any) -> None:
        if not self._is_ignoring:
            self.received_signal = number
            raise KeyboardInterrupt

    def raise_if_interrupted(self) -> None:
        """Raise KeyboardInterrupt again, since Python discards one that is raised in a destructor."""
        if self.received_signal:
            raise KeyboardInterrupt

    def ignore_signals(self) -> None:
        """Ignore all further signals, so that the replacement of the output files cannot be interrupted."""
        self._is_ignoring = True
        self.raise_if_interrupted()

    @property
    def exit_code(self) -> int:
        """The code that a shell reports for a process that the signal terminated."""
        return 128 + (self.received_signal or signal.SIGINT)
