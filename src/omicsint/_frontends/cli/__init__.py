"""The `omicsint` command. docs/command-line.md describes it.

Only the standard library is imported until the arguments are parsed, so that `--help` and usage errors are fast.
"""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from omicsint._frontends.cli.arguments import parse_arguments
from omicsint._frontends.cli.console import Console, SignalHandler


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        options = parse_arguments(argv)
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    console = Console(quiet=options.quiet)
    with SignalHandler() as signals, console.redirect_warnings():
        try:
            load_module = _import_without_gc if argv is None else import_module
            return load_module(f"{__name__}.{options.module}").run_command(options, console, signals)
        except (Exception, KeyboardInterrupt) as error:
            # A library may convert KeyboardInterrupt to another exception.
            if signals.received_signal or isinstance(error, KeyboardInterrupt):
                console.print_problem("interrupted", "Nothing was written.")
                return signals.exit_code
            return console.print_error(error)


def _import_without_gc(name: str) -> ModuleType:
    """Import a module, and exclude all existing objects from garbage collection. The command must own the process."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # For torch and matplotlib, which are imported later.
