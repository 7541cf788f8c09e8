"""The command under torchrun: all ranks train, and only rank 0 speaks."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from hotrow._trainer.input.messages import InputError
from hotrow._trainer.ranks.column_shards import ALONE, ColumnShards


def _is_launched() -> bool:
    return {"RANK", "MASTER_ADDR"} <= set(os.environ) and os.environ.get("WORLD_SIZE", "1") != "1"


def join(arguments: Sequence[str]) -> ColumnShards:
    """Only `train` has ranks. Another command is rank 0's alone."""
    if not _is_launched():
        return ALONE
    if list(arguments[:1]) != ["train"]:
        if os.environ["RANK"] != "0":
            sys.exit(0)
        return ALONE
    try:
        from hotrow._trainer.ranks.processes import GlooShards
    except ImportError as error:
        raise InputError(f"WORLD_SIZE is set, and several ranks need PyTorch ({error})") from None
    return GlooShards()


@contextmanager
def silenced(shards: ColumnShards) -> Iterator[None]:
    with ExitStack() as stack:
        if shards.rank != 0:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        yield
