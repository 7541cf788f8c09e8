"""The entry point of the ``hotrow`` command."""

from hotrow._trainer.command import main as main
