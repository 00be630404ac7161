"""`mindmeet bench`."""

import argparse
import sys

from simulator.cli.run import parse_settings
from simulator.ui.terminal import printable
from simulator.workflows.benchmarking.comparison import BenchStopped, compare_with_bare_engine


def command(args: argparse.Namespace) -> int:
    try:
        print(printable(compare_with_bare_engine(parse_settings([("model", args.model)], args.set), args.episodes)))
    except BenchStopped as stop:
        print(printable(f"mindmeet: stopped early: {stop}"), file=sys.stderr)
        return 1
    return 0
