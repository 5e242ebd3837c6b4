"""The `stratascope` command."""

import os
import sys
from collections.abc import Sequence

from stratascope.cli.arguments import parser
from stratascope.cli.stopping import stopping_at_once
from stratascope.errors import InputError


@stopping_at_once()
def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = parser(argv).parse_args(argv)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from stratascope.cli.commands import run

        run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0
