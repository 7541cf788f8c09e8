"""The `hotrow` command. Internal: its flags and output are the interface."""

import gc
import os
import sys
from collections.abc import Sequence

from hotrow import _interrupts


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command and exits: with status 2 and a short message, for a user's mistake."""
    try:
        _run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        _discard_output()
        sys.exit(1)


def _run(arguments: Sequence[str] | None) -> None:
    # In a process of its own, searching the modules for garbage would only slow its start and end.
    if arguments is None:
        gc.disable()
    from hotrow._trainer.command import ranks
    from hotrow._trainer.command.commands import app
    from hotrow._trainer.command.display import print_note
    from hotrow._trainer.ranks.column_shards import ALONE

    if arguments is None:
        gc.freeze()
        gc.enable()
    _interrupts.restore()

    shards, failed = ALONE, True
    try:
        shards = ranks.join(sys.argv[1:] if arguments is None else arguments)
        try:
            with ranks.silenced(shards):
                app(arguments, prog_name="hotrow", obj=shards)
        finally:
            _flush()
    except SystemExit as stop:
        failed = bool(stop.code)
        raise
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError) as error:
        shards.fail(_message(error))
        if shards.rank == 0:
            print_note(f"hotrow: {_message(error)}")
        sys.exit(2)
    finally:
        shards.leave(failed=failed)


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; try a lower --max-values"
    if isinstance(error, OSError) and error.filename is not None and error.errno is not None:
        return f"{error.filename}: {os.strerror(error.errno)}"
    return str(error)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
        raise


def _discard_output() -> None:
    """Python would try again to write it at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
