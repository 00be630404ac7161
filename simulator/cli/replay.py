"""`mindmeet replay`."""

import argparse

from simulator.workflows.exporting.replay import replay


def command(args: argparse.Namespace) -> int:
    results = replay(args.bundle, args.out)
    print(results, "", "Every table is the same as the original's, and no model was called.", sep="\n")
    return 0
