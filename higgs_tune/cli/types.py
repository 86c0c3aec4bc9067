"""What the declarations of options share."""

from collections.abc import Callable
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
COUNT = click.IntRange(min=1)


def together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for one in reversed(options):
            command = one(command)
        return command

    return decorate
