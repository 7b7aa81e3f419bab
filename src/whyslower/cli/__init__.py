"""The command line: parses arguments and prints. It decides nothing."""

from whyslower.cli.start import main

__all__ = ["main"]
