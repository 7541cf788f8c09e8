import signal

from support.command import command, shops, table

__all__ = ["command", "shops", "table"]

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore Ctrl-C.
