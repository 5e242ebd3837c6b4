"""The `stratascope` command."""

import os
import sys
from collections.abc import Sequence

from stratascope.cli.arguments import parser
from stratascope.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from stratascope.cli.commands import run

        run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Nothing half-made was kept.", file=sys.stderr)
        return 130
    return 0
