"""Interrupting a call at each of its lines in turn."""

import itertools
import sys
from pathlib import Path

import hotrow

PACKAGE = str(Path(hotrow.__file__).parent)


def interrupted(line, call):
    """Raises KeyboardInterrupt before that line of hotrow's. False if the call has fewer."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        # Python drops an error that a finaliser raises.
        counts = event == "line" and frame.f_code.co_name not in ("_unlock", "detach")
        if counts and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def check_every_line(make, call, look):
    """`look` must see `make()` as it is before `call` or after it, wherever that stops."""
    before, subject = look(make()), make()
    call(subject)
    after = look(subject)
    assert before != after
    for line in itertools.count():
        subject = make()
        if not interrupted(line, lambda: call(subject)):  # noqa: B023
            assert line > 0
            return
        seen = look(subject)
        assert seen in (before, after), f"interrupted at line {line}"
        if seen == before:
            call(subject)
            assert look(subject) == after, f"called again, after line {line}"
