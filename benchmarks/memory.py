"""This process's memory."""

import re
from collections.abc import Callable
from pathlib import Path


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def watch_peak() -> Callable[[], int]:
    """Returns a function that tells how far this process's memory has risen, at most, since now."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status_bytes("VmRSS")
    return lambda: status_bytes("VmHWM") - before
