"""`mindmeet export`."""

import argparse

from simulator.analysis.wording import counted
from simulator.ui.terminal import printable
from simulator.workflows.exporting.exporting import export

_WRITTEN = {"chat": "conversation", "preference": "pair", "bundle": "episode"}


def command(args: argparse.Namespace) -> int:
    seat = args.seat and args.seat.removeprefix("seat")
    options = {name: getattr(args, name) for name in ("format", "where", "reader", "measure", "margin")}
    count = export(args.folder, args.out, seat=int(seat) if seat and seat.isdecimal() else seat, **options)
    what = counted(count, _WRITTEN[args.format]) if args.format in _WRITTEN else "the methods paragraph"
    print(printable(f"Wrote {what} to {args.out}"))
    return 0
