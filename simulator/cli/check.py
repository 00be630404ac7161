"""`mindmeet check`."""

import argparse

from simulator.cli.run import assignments
from simulator.conformance import check_study
from simulator.study.grid import Flags
from simulator.study.study import Study


def command(options: argparse.Namespace) -> int:
    found = check_study(Study(seeds=options.seeds), Flags(options.target, settings=assignments([], options.set)))
    print(found)
    return int(bool(found.faults))
