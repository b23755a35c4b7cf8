"""The ``armspark`` command: its arguments, its progress, and everything else that is printed."""

from armspark.cli.command import main

__all__ = ["main"]
