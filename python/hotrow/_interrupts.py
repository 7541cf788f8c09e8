"""Ctrl-C while the command starts: the whole package is imported before `cli.main` runs."""

import os
import signal
import sys


def is_the_command() -> bool:
    """Before its own arguments stands the script's path, or the module's name after -m."""
    started = sys.orig_argv[-len(sys.argv) :]
    if not (started and sys.argv and sys.argv[0] in ("-m", started[0])):
        return False  # The program has changed its arguments.
    return started[0].rpartition(os.sep)[2] in ("hotrow", "-mhotrow")


def _leave(*_: object) -> None:
    os._exit(130)  # An exception might be caught, or reworded, by the import that it stops.


def restore() -> None:
    """From now on, Ctrl-C raises KeyboardInterrupt."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
