"""The `mindmeet` command."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from actors.base.errors import InputError
from simulator.cli.parser import parse


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Only that command's module is imported."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Models write any character, and not every terminal can.
    try:
        args = parse(sys.argv[1:] if arguments is None else arguments)
        module = "listing" if args.command == "list" else args.command
        status: int = importlib.import_module(f"simulator.cli.{module}").command(args)
        sys.stdout.flush()
    except InputError as error:
        from simulator.ui.terminal import printable

        print(f"mindmeet: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("mindmeet: interrupted.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As with `| head`. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
