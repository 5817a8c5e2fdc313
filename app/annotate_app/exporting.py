"""The command that writes results for other programs."""

from typer import Typer

commands = Typer()
