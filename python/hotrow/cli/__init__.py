"""The `hotrow` command."""

import os
import sys
from collections.abc import Sequence

__all__ = ["main"]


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
    # Imported here, so that Ctrl-C during these slow imports is caught too.
    from hotrow.cli.commands import app
    from hotrow.cli.display import print_note

    try:
        try:
            app(arguments, prog_name="hotrow")
        finally:
            _flush()
    except BrokenPipeError:
        raise
    except ValueError as error:
        message = str(error)
    except OSError as error:
        named = error.filename is not None and error.errno is not None
        message = f"{error.filename}: {os.strerror(error.errno or 0)}" if named else str(error)
    except MemoryError:
        message = "out of memory; try a lower --max-values"
    print_note(f"hotrow: {message}")
    sys.exit(2)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
        raise


def _discard_output() -> None:
    """Python would try again to write it at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
