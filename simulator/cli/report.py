"""`mindmeet report`."""

import argparse

from simulator.results.results import load
from simulator.terminal import printable


def command(options: argparse.Namespace) -> int:
    path = load(*options.folders, measures=options.measure).report(options.out)
    print(printable(f"Wrote {path}"))
    return 0
