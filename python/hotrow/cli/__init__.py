"""The `hotrow` command."""

import os
import sys
from collections.abc import Sequence

from hotrow.cli.commands import app
from hotrow.cli.display import printable

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command and exits: with status 2 and a short message, for a user's mistake."""
    try:
        app(arguments, prog_name="hotrow")
    except ValueError as error:
        message = str(error)
    except OSError as error:
        named = error.filename is not None and error.errno is not None
        message = f"{error.filename}: {os.strerror(error.errno or 0)}" if named else str(error)
    except MemoryError:
        message = "out of memory; try a lower --max-values"
    print(f"hotrow: {printable(message)}", file=sys.stderr)
    sys.exit(2)
