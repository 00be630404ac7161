"""`mindmeet report`."""

import argparse

from actors.base.errors import InputError
from simulator.results import load
from simulator.ui.terminal import printable


def command(args: argparse.Namespace) -> int:
    margins = {}
    for given in args.margin:
        measure, _, size = given.rpartition("=")
        try:
            margins[measure.strip()] = float(size)
        except ValueError:
            raise InputError(f"--margin takes a number, as in 0.1 or cooperation=0.2, not {given!r}.") from None
    path = load(*args.folders, measures=args.measure, contrasts=args.contrast, margin=margins).report(args.out)
    print(printable(f"Wrote {path}"))
    return 0
